import java.util.Arrays;
import java.util.stream.DoubleStream;

/** How long tasks take to get through a pool that is not saturated. */
final class Latency {
    static final int BURST = 100;
    static final long PAUSE = 2 * JdkCell.MILLI;
    static final int VOLLEY = 10;
    static final int WORK_STEPS = 600;

    /** Records how long after {@code start} it runs, and then computes for some steps. */
    static final class Stopwatch extends JdkCell.Empty {
        final long start;
        final long[] records;
        final int index, steps;
        long result;

        Stopwatch(long start, long[] records, int index, int steps) {
            this.start = start;
            this.records = records;
            this.index = index;
            this.steps = steps;
        }

        @Override protected void compute() {
            records[index] = System.nanoTime() - start;
            JdkCell.Tally.count();
            result = churn(start, steps);
        }
    }

    static long churn(long x, int steps) {
        for (int i = 0; i < steps; i++) x = (x ^ (x >>> 29)) * 0x9e3779b97f4a7c15L;
        return x;
    }

    static double quantile(long[] values, double share) {
        Arrays.sort(values);
        return values[(int) Math.ceil(values.length * share) - 1];
    }

    static double burst() {
        // Short pauses give the JIT enough tasks.
        for (long end = System.nanoTime() + JdkCell.JIT_WARM_UP; System.nanoTime() < end; ) bursts(10, PAUSE / 20);
        return bursts((int) (JdkCell.time / PAUSE), PAUSE);
    }

    static double bursts(int count, long pause) {
        long[] times = new long[count], records = new long[BURST];
        for (int burst = 0; burst < count; burst++) {
            long expected = JdkCell.Tally.total() + BURST, start = System.nanoTime();
            for (int i = 0; i < BURST; i++) JdkCell.pool.execute(new Stopwatch(start, records, i, 0));
            JdkCell.sleep(pause);
            JdkCell.Tally.waitFor(expected);
            times[burst] = Arrays.stream(records).max().getAsLong();
        }
        return quantile(times, 0.5);
    }

    static String tails() throws Exception {
        for (long end = System.nanoTime() + JdkCell.JIT_WARM_UP; System.nanoTime() < end; ) {
            volleys(200, JdkCell.MILLI / 5);
        }
        long[][] times = volleys((int) (2 * JdkCell.time / JdkCell.MILLI), JdkCell.MILLI);
        return JdkCell.lines(Arrays.stream(times)
                .flatMapToDouble(values -> DoubleStream.of(quantile(values, 0.99), quantile(values, 0.999)))
                .toArray());
    }

    /** Returns the times of the submits, of the waits, and of the delays from each volley's start. */
    static long[][] volleys(int count, long interval) throws Exception {
        int share = count * VOLLEY, tasks = JdkCell.producers * share;
        long[] submits = new long[tasks], waits = new long[tasks], delays = new long[tasks];
        long before = JdkCell.Tally.total();
        JdkCell.Tally.waitFor(before + JdkCell.onProducers(producer -> {
            for (int first = producer * share; first < (producer + 1) * share; first += VOLLEY) {
                JdkCell.sleep(interval);
                volley(first, submits, waits, delays);
            }
            return share;
        }));
        Arrays.setAll(delays, i -> delays[i] + waits[i]);
        return new long[][] {submits, waits, delays};
    }

    static void volley(int first, long[] submits, long[] waits, long[] offsets) {
        long volleyStart = System.nanoTime();
        for (int i = first; i < first + VOLLEY; i++) {
            long start = System.nanoTime();
            JdkCell.pool.execute(new Stopwatch(start, waits, i, WORK_STEPS));
            submits[i] = System.nanoTime() - start;
            offsets[i] = start - volleyStart;
        }
    }
}
