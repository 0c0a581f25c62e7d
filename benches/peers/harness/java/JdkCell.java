import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.*;
import java.util.concurrent.atomic.AtomicLongArray;
import java.util.concurrent.locks.LockSupport;

/**
 * Measures one JDK pool on one row and prints its figure. The workloads mirror those
 * of the Rust harness. Arguments: ROW POOL NANOS WORKERS PRODUCERS BYTES BATCH.
 */
public final class JdkCell {
    static final long MILLI = 1_000_000;
    static final long LAP = 50 * MILLI;
    static final long JIT_WARM_UP = 600 * MILLI;
    static final int CHUNK = 64;
    static final int LEVELS = 18;
    static final Integer ANSWER = 42;

    static long time;
    static int workers, producers, bytes, batch;
    static ExecutorService pool;

    public static void main(String[] args) throws Exception {
        Thread.setDefaultUncaughtExceptionHandler((thread, error) -> {
            error.printStackTrace();
            Runtime.getRuntime().halt(1);
        });
        time = Long.parseLong(args[2]);
        workers = Integer.parseInt(args[3]);
        producers = Integer.parseInt(args[4]);
        bytes = Integer.parseInt(args[5]);
        batch = Integer.parseInt(args[6]);
        pool = build(args[1]);
        System.out.println(switch (args[0]) {
            case "one" -> timePerTask(JdkCell::flood);
            case "many" -> timePerTask(end -> onProducers(index -> flood(end)));
            case "nested" -> timePerTask(end -> tree());
            case "join" -> timePerTask(end -> repeatUntil(end, () -> check(submit())));
            case "batch" -> timePerTask(JdkCell::batches);
            case "threads" -> peakThreads();
            default -> throw new IllegalArgumentException("no row " + args[0]);
        });
        System.exit(0);
    }

    static ExecutorService build(String name) {
        return switch (name) {
            case "jdk-cached" -> Executors.newCachedThreadPool(Worker::new);
            case "forkjoin" -> new ForkJoinPool(workers, ForkJoinWorker::new, null, false);
            default -> throw new IllegalArgumentException("no pool " + name);
        };
    }

    /** One thread's count of finished tasks, in the middle of an array so as to own its cache line. */
    static final class Tally {
        static final int MIDDLE = 16;
        static final List<Tally> ALL = new CopyOnWriteArrayList<>();
        /** A thread that joins a fork-join task may run it. */
        static final Tally CALLER = new Tally();

        final AtomicLongArray padded = new AtomicLongArray(2 * MIDDLE);

        Tally() {
            ALL.add(this);
        }

        static void count() {
            Thread thread = Thread.currentThread();
            Tally own = thread instanceof ForkJoinWorker forking ? forking.tally
                    : thread instanceof Worker worker ? worker.tally : CALLER;
            own.padded.setRelease(MIDDLE, own.padded.getPlain(MIDDLE) + 1);
        }

        static long total() {
            return ALL.stream().mapToLong(tally -> tally.padded.get(MIDDLE)).sum();
        }

        static void waitFor(long expected) {
            long start = System.nanoTime(), first = total(), seen = first;
            while (seen < expected && System.nanoTime() - start < 20_000 * MILLI) {
                double shareLeft = (double) (expected - seen) / Math.max(seen - first, 1);
                long nap = (long) ((System.nanoTime() - start) * Math.min(shareLeft, 16) / 2);
                LockSupport.parkNanos(Math.max(10_000, Math.min(nap, 2 * MILLI)));
                seen = total();
            }
            if (seen != expected) throw new AssertionError(seen + " tasks ran, of " + expected);
        }
    }

    static final class Worker extends Thread {
        final Tally tally = new Tally();

        Worker(Runnable loop) {
            super(loop);
        }
    }

    static final class ForkJoinWorker extends ForkJoinWorkerThread {
        final Tally tally = new Tally();

        ForkJoinWorker(ForkJoinPool owner) {
            super(owner);
        }
    }

    /** A task that either kind of pool runs without a wrapper. Subclasses add what it captures. */
    static class Empty extends RecursiveAction implements Runnable, Callable<Integer> {
        @Override protected void compute() { Tally.count(); }
        @Override public void run() { compute(); }
        @Override public Integer call() { compute(); return ANSWER; }
    }

    static class Small extends Empty { long a = 1, b = 1, c = 1; int d = 1; }

    static final class Medium extends Empty { long a = 1, b = 1, c = 1, d = 1, e = 1, f = 1; }

    static final class Large extends Empty { final long[] payload = new long[64]; }

    static Empty task() {
        return switch (bytes) {
            case 0 -> new Empty();
            case 28 -> new Small();
            case 48 -> new Medium();
            default -> new Large();
        };
    }

    /** Captures 28 bytes whatever size is asked for. */
    static final class Branch extends Small {
        Branch(int levels) {
            d = levels;
        }

        @Override protected void compute() {
            for (int child = 0; d > 1 && child < 2; child++) new Branch(d - 1).fork();
            Tally.count();
        }
    }

    interface Step { void run() throws Exception; }

    /** Works until about the deadline, and returns its number of operations. */
    interface Lap { long run(long deadline) throws Exception; }

    static long repeatUntil(long deadline, Step step) throws Exception {
        long steps = 0;
        do {
            for (int i = 0; i < CHUNK; i++) step.run();
            steps += CHUNK;
        } while (System.nanoTime() < deadline);
        return steps;
    }

    static double runFor(long nanos, long lapTime, Lap lap) throws Exception {
        long start = System.nanoTime(), end = start + nanos, operations = 0;
        do {
            operations += lap.run(Math.min(end, System.nanoTime() + lapTime));
        } while (System.nanoTime() < end);
        return (double) (System.nanoTime() - start) / operations;
    }

    static double timePerOperation(Lap lap) throws Exception {
        // Short laps show the JIT every branch, so that it does not start over while measured.
        runFor(JIT_WARM_UP, LAP / 10, lap);
        return runFor(time, LAP, lap);
    }

    static double timePerTask(Lap lap) throws Exception {
        long[] submitted = {0};
        return timePerOperation(deadline -> {
            long tasks = lap.run(deadline);
            Tally.waitFor(submitted[0] += tasks);
            return tasks;
        });
    }

    static long flood(long deadline) throws Exception {
        return repeatUntil(deadline, () -> pool.execute(task()));
    }

    /** One producer's work. Returns its number of tasks. */
    interface Share { long run(int producer) throws Exception; }

    static long onProducers(Share share) throws Exception {
        var others = new ArrayList<FutureTask<Long>>();
        for (int i = 1; i < producers; i++) {
            int producer = i;
            var other = new FutureTask<>(() -> share.run(producer));
            others.add(other);
            new Thread(other).start();
        }
        long tasks = share.run(0);
        for (var other : others) tasks += other.get();
        return tasks;
    }

    static double peakThreads() {
        int tasks = 1_000_000;
        for (int i = 0; i < tasks; i++) pool.execute(new Empty());
        Tally.waitFor(tasks);
        return ((ThreadPoolExecutor) pool).getLargestPoolSize();
    }

    static long tree() {
        pool.execute(new Branch(LEVELS));
        return (1L << LEVELS) - 1;
    }

    static Future<Integer> submit() {
        return pool.submit((Callable<Integer>) task());
    }

    static void check(Future<Integer> result) throws Exception {
        if (!ANSWER.equals(result.get())) throw new AssertionError("wrong result");
    }

    static long batches(long deadline) throws Exception {
        var results = new ArrayList<Future<Integer>>(batch);
        long tasks = 0;
        do {
            for (int i = 0; i < batch; i++) results.add(submit());
            for (var result : results) check(result);
            results.clear();
            tasks += batch;
        } while (System.nanoTime() < deadline);
        return tasks;
    }
}
