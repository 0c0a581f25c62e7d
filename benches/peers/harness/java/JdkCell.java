import java.lang.management.ManagementFactory;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.*;
import java.util.concurrent.atomic.AtomicLongArray;
import java.util.concurrent.locks.LockSupport;

/**
 * Measures one JDK pool on one row and prints its figures in nanoseconds. The workloads mirror those
 * of the Rust harness. Arguments: ROW POOL NANOS WORKERS PRODUCERS BYTES CAPACITY.
 */
public final class JdkCell {
    static final long MILLI = 1_000_000;
    static final long LAP = 50 * MILLI;
    static final long JIT_WARM_UP = 600 * MILLI;
    static final int CHUNK = 64;
    static final int LEVELS = 18;
    static final int SLEEPERS = 4096;
    static final int PENDING = 100_000;
    static final Integer ANSWER = 42;

    static long time;
    static int workers, producers, bytes, capacity, batch;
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
        capacity = Integer.parseInt(args[6]);
        batch = Integer.parseInt(args[7]);
        pool = build(args[1]);
        System.out.println(switch (args[0]) {
            case "one", "handoff" -> timePerTask(JdkCell::flood);
            case "many" -> timePerTask(end -> onProducers(index -> flood(end)));
            case "nested" -> timePerTask(end -> tree());
            case "join" -> timePerTask(end -> repeatUntil(end, () -> check(submit())));
            case "batch" -> timePerTask(JdkCell::batches);
            case "paced" -> timePerTask(end -> repeatUntil(end, JdkCell::computeAndExecute));
            case "forget" -> timePerTask(end -> repeatUntil(end, JdkCell::submit));
            case "priority" -> timePerTask(end -> repeatUntil(end, () -> pool.execute(new Ranked())));
            case "timer-cancel" -> scheduleAndCancel();
            case "timer-late" -> ticking();
            case "burst" -> Latency.burst();
            case "submit-p99" -> Latency.tails();
            case "sleepers" -> timePerTask(end -> sleepers());
            case "reject-abort", "reject-run", "reject-discard", "reject-oldest", "reject-custom" ->
                    Held.reject(args[0]);
            case "cancel" -> Held.cancel();
            case "stats" -> Held.stats();
            case "create" -> timePerOperation(end -> createAndClose());
            default -> throw new IllegalArgumentException("no row " + args[0]);
        });
        System.exit(0);
    }

    /** The figures of a row and its followers. */
    static String lines(double... figures) {
        return String.join("\n", Arrays.stream(figures).mapToObj(Double::toString).toList());
    }

    static ExecutorService build(String name) {
        return switch (name) {
            case "jdk-pool" -> Executors.newFixedThreadPool(workers, Worker::new);
            case "forkjoin" -> new ForkJoinPool(workers, ForkJoinWorker::new, null, false);
            case "jdk-bounded" -> behind(new ArrayBlockingQueue<>(capacity));
            case "jdk-handoff" -> behind(new SynchronousQueue<>());
            case "jdk-priority" -> behind(new PriorityBlockingQueue<>());
            case "jdk-scheduled" -> {
                var timers = new ScheduledThreadPoolExecutor(workers, Worker::new);
                timers.setRemoveOnCancelPolicy(true);
                yield timers;
            }
            default -> throw new IllegalArgumentException("no pool " + name);
        };
    }

    /** A pool whose submitters wait for room, for which the JDK has no policy of its own. */
    static ExecutorService behind(BlockingQueue<Runnable> queue) {
        return new ThreadPoolExecutor(workers, workers, 0, TimeUnit.SECONDS, queue, Worker::new,
                (task, full) -> unchecked(() -> queue.put(task)).run());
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

    /** Captures 28 bytes whatever size is asked for, as does {@link Ranked}. */
    static final class Branch extends Small {
        Branch(int levels) {
            d = levels;
        }

        @Override protected void compute() {
            for (int child = 0; d > 1 && child < 2; child++) {
                if (pool instanceof ForkJoinPool) new Branch(d - 1).fork();
                else pool.execute(new Branch(d - 1));
            }
            Tally.count();
        }
    }

    /** Higher priorities first, and ties in the order of submission. */
    static final class Ranked extends Small implements Comparable<Ranked> {
        final int priority = scatter() % 16;
        final long sequence = Producer.STATE[Producer.SEQUENCE]++;

        @Override public int compareTo(Ranked other) {
            return priority != other.priority ? other.priority - priority : Long.compare(sequence, other.sequence);
        }
    }

    /** What the sole producer writes per task, kept off the cache lines that the workers read. */
    static final class Producer {
        static final long[] STATE = new long[32];
        static final int SEQUENCE = 15, RANDOM = 16;
    }

    static int scatter() {
        int state = (int) Producer.STATE[Producer.RANDOM] * 1_664_525 + 1_013_904_223;
        Producer.STATE[Producer.RANDOM] = state;
        return state >>> 16;
    }

    interface Step { void run() throws Exception; }

    static Runnable unchecked(Step step) {
        return () -> {
            try {
                step.run();
            } catch (Exception error) {
                throw new AssertionError(error);
            }
        };
    }

    /** Parking alone may end early. */
    static void sleep(long nanos) {
        for (long end = System.nanoTime() + nanos; nanos > 0; nanos = end - System.nanoTime()) {
            LockSupport.parkNanos(nanos);
        }
    }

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

    static long sleepers() {
        for (int i = 0; i < SLEEPERS; i++) {
            pool.execute(new Small() {
                @Override protected void compute() {
                    sleep(100_000);
                    Tally.count();
                }
            });
        }
        return SLEEPERS;
    }

    static long createAndClose() throws Exception {
        var threads = new ArrayList<Thread>();
        var brief = Executors.newFixedThreadPool(workers, loop -> {
            var thread = new Thread(loop);
            threads.add(thread);
            return thread;
        });
        var meeting = new CyclicBarrier(workers + 1);
        for (int i = 0; i < workers; i++) brief.execute(unchecked(meeting::await));
        meeting.await();
        brief.shutdown();
        for (var thread : threads) thread.join();
        return 1;
    }

    static void computeAndExecute() {
        long[] state = Producer.STATE;
        state[Producer.RANDOM] = Latency.churn(state[Producer.RANDOM] | 1, Latency.WORK_STEPS / 10);
        pool.execute(new Small());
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

    static Future<?> schedule(long delay, Runnable task) {
        return ((ScheduledExecutorService) pool).schedule(task, delay, TimeUnit.NANOSECONDS);
    }

    static Future<?> scheduleFarAhead() {
        return schedule(TimeUnit.HOURS.toNanos(2) + scatter() * MILLI, new Small());
    }

    static double scheduleAndCancel() throws Exception {
        for (int i = 0; i < PENDING; i++) scheduleFarAhead();
        double nanos = timePerOperation(end -> repeatUntil(end, () -> scheduleFarAhead().cancel(false)));
        Tally.waitFor(0);
        return nanos;
    }

    static String ticking() {
        // At a timer a millisecond the JIT would need many seconds.
        for (int i = 0; i < 6; i++) tick(5000, JIT_WARM_UP / 30_000);
        return tick((int) (time / MILLI), MILLI);
    }

    static String tick(int timers, long interval) {
        long[] lateness = new long[timers];
        long expected = Tally.total() + timers, cpu = cpuTime(), first = System.nanoTime() + 3 * MILLI;
        for (int i = 0; i < timers; i++) {
            int index = i;
            long due = first + i * interval;
            schedule(due - System.nanoTime(), () -> {
                lateness[index] = System.nanoTime() - due;
                Tally.count();
            });
        }
        LockSupport.parkNanos(first + timers * interval - System.nanoTime());
        Tally.waitFor(expected);
        double cpuPerTimer = (double) (cpuTime() - cpu) / timers;
        Arrays.sort(lateness);
        return lines(lateness[timers / 2], cpuPerTimer);
    }

    /** Of the Java threads, without the JIT's and the collector's: the process's clock is too coarse. */
    static long cpuTime() {
        var threads = ManagementFactory.getThreadMXBean();
        return Arrays.stream(threads.getAllThreadIds()).map(threads::getThreadCpuTime).sum();
    }
}
