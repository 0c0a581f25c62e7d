import java.util.Arrays;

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
            long x = start;
            for (int i = 0; i < steps; i++) x = (x ^ (x >>> 29)) * 0x9e3779b97f4a7c15L;
            result = x;
        }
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
        long[] submits = times[0], waits = times[1];
        return JdkCell.lines(
                quantile(submits, 0.99), quantile(submits, 0.999), quantile(waits, 0.99), quantile(waits, 0.999));
    }

    /** Returns the times of the submits, and of the waits. */
    static long[][] volleys(int count, long interval) throws Exception {
        int share = count * VOLLEY;
        long[] submits = new long[JdkCell.producers * share], waits = new long[submits.length];
        long before = JdkCell.Tally.total();
        JdkCell.Tally.waitFor(before + JdkCell.onProducers(producer -> {
            for (int i = producer * share; i < (producer + 1) * share; i++) {
                if (i % VOLLEY == 0) JdkCell.sleep(interval);
                submits[i] = timeSubmit(waits, i);
            }
            return share;
        }));
        return new long[][] {submits, waits};
    }

    static long timeSubmit(long[] waits, int index) {
        long start = System.nanoTime();
        JdkCell.pool.execute(new Stopwatch(start, waits, index, WORK_STEPS));
        return System.nanoTime() - start;
    }
}
