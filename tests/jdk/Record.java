import java.io.PrintWriter;
import java.util.*;
import java.util.concurrent.*;
import java.util.concurrent.locks.AbstractQueuedSynchronizer;
import java.util.concurrent.locks.LockSupport;
import java.util.stream.Collectors;

/**
 * Drives a real ThreadPoolExecutor through seeded random steps and prints where it settles after
 * each, for main.rs to replay. Usage: java Record.java SEED COUNT
 *
 * <p>A scenario is a paragraph: the pool's settings, then one "step | outcome | state" per line.
 */
public class Record {
    static final int STEPS = 30;
    static final int MOST_THREADS = 4;
    static final Thread DRIVER = Thread.currentThread();

    public static void main(String[] args) {
        Random seeds = new Random(Long.parseLong(args[0]));
        int count = Integer.parseInt(args[1]);
        try (PrintWriter out = new PrintWriter(System.out)) {
            for (int i = 0; i < count; i++) {
                if (i > 0) out.println();
                new Record(seeds.nextLong(), out).play();
            }
        }
    }

    final Random random;
    final PrintWriter out;
    final ThreadPoolExecutor pool;
    final List<Thread> threads = new CopyOnWriteArrayList<>();
    /** Tasks that the pool took and has not started. */
    final Set<Gated> waiting = ConcurrentHashMap.newKeySet();
    final ConcurrentSkipListMap<Integer, Gated> running = new ConcurrentSkipListMap<>();
    int nextId;
    boolean wentToHandler;

    /** Stays on its worker until the driver lets it go. Ties in priority go by submission. */
    final class Gated implements Runnable, Comparable<Gated> {
        final int id = nextId++;
        final int priority = random.nextInt(3) - 1;
        final Semaphore gate = new Semaphore(0);
        volatile Thread worker;
        boolean fails;
        boolean ranInline;

        @Override
        public void run() {
            if (Thread.currentThread() == DRIVER) {
                ranInline = true;
                return;
            }
            worker = Thread.currentThread();
            waiting.remove(this);
            running.put(id, this);
            gate.acquireUninterruptibly();
            if (fails) throw new IllegalStateException();
        }

        @Override
        public int compareTo(Gated other) {
            return priority != other.priority ? other.priority - priority : id - other.id;
        }
    }

    Record(long seed, PrintWriter out) {
        this.random = new Random(seed);
        this.out = out;
        int max = 1 + random.nextInt(MOST_THREADS);
        int core = random.nextInt(max + 1);
        int capacity = 1 + random.nextInt(3);
        // Either a surplus worker leaves at once or it outlasts the scenario: no clock decides.
        int keepAlive = pick(0, 3600);
        String queue = pick("bounded", "linked", "unbounded", "priority", "priority_unbounded", "handoff");
        // Discard-oldest overflows the stack on a hand-off, and on a full priority queue it evicts
        // the most urgent task. ctlpool does neither, on purpose.
        String policy = queue.equals("handoff") || queue.equals("priority")
                ? pick("abort", "caller_runs", "discard", "custom")
                : pick("abort", "caller_runs", "discard", "custom", "discard_oldest");
        RejectedExecutionHandler handler = handler(policy);
        pool = new ThreadPoolExecutor(
                core, max, keepAlive, TimeUnit.SECONDS, queue(queue, capacity), this::newThread,
                (task, executor) -> {
                    wentToHandler = true;
                    handler.rejectedExecution(task, executor);
                });
        out.printf("core=%d max=%d keep_alive=%d queue=%s capacity=%d policy=%s%n",
                core, max, keepAlive, queue, capacity, policy);
    }

    @SafeVarargs
    final <T> T pick(T... choices) {
        return choices[random.nextInt(choices.length)];
    }

    static BlockingQueue<Runnable> queue(String kind, int capacity) {
        return switch (kind) {
            case "bounded" -> new ArrayBlockingQueue<>(capacity);
            case "linked" -> new LinkedBlockingQueue<>(capacity);
            case "unbounded" -> new LinkedBlockingQueue<>();
            case "priority" -> new PriorityBlockingQueue<>() {
                @Override
                public boolean offer(Runnable task) {
                    return size() < capacity && super.offer(task);
                }
            };
            case "priority_unbounded" -> new PriorityBlockingQueue<>();
            case "handoff" -> new SynchronousQueue<>();
            default -> throw new IllegalArgumentException(kind);
        };
    }

    static RejectedExecutionHandler handler(String policy) {
        return switch (policy) {
            case "abort" -> new ThreadPoolExecutor.AbortPolicy();
            case "caller_runs" -> new ThreadPoolExecutor.CallerRunsPolicy();
            case "discard" -> new ThreadPoolExecutor.DiscardPolicy();
            case "discard_oldest" -> new ThreadPoolExecutor.DiscardOldestPolicy();
            case "custom" -> (task, executor) -> task.run();
            default -> throw new IllegalArgumentException(policy);
        };
    }

    Thread newThread(Runnable worker) {
        Thread thread = new Thread(worker);
        thread.setDaemon(true);
        thread.setUncaughtExceptionHandler((ignored, error) -> {});
        threads.add(thread);
        return thread;
    }

    void play() {
        for (int step = 0; step < STEPS; step++) {
            int roll = random.nextInt(100);
            // Shutdowns come late, so that they find a pool with something in it.
            boolean late = step > STEPS / 2;
            if (roll < 20 && !running.isEmpty()) release(false);
            else if (roll < 28 && !running.isEmpty()) release(true);
            else if (roll >= 28 && roll < 38) resize();
            else if (roll >= 38 && roll < 44) prestart();
            else if (roll >= 44 && roll < 50 && late) shutdown();
            else if (roll >= 50 && roll < 53 && late) shutdownNow();
            else execute();
        }
        shutdown();
        while (!running.isEmpty()) release(random.nextInt(4) == 0);
    }

    void execute() {
        Gated task = new Gated();
        List<Runnable> evicted = new ArrayList<>(pool.getQueue());
        String outcome = "accepted";
        wentToHandler = false;
        waiting.add(task);
        try {
            pool.execute(task);
            if (wentToHandler) {
                evicted.removeAll(pool.getQueue());
                if (task.ranInline) outcome = "inline";
                else if (evicted.isEmpty()) outcome = "dropped " + ids(List.of(task));
                else outcome = "dropped " + ids(evicted);
            }
        } catch (RejectedExecutionException refused) {
            outcome = "refused";
            evicted.clear();
        }
        if (wentToHandler) waiting.removeAll(evicted.isEmpty() ? List.of(task) : evicted);
        note("execute " + task.id + " " + task.priority, outcome);
    }

    void release(boolean fails) {
        Gated task = running.remove(pick(running.keySet().toArray(new Integer[0])));
        task.fails = fails;
        task.gate.release();
        note((fails ? "throw " : "finish ") + task.id, "ok");
    }

    void resize() {
        int max = 1 + random.nextInt(MOST_THREADS);
        int core = random.nextInt(max + 1);
        if (max >= pool.getCorePoolSize()) {
            pool.setMaximumPoolSize(max);
            pool.setCorePoolSize(core);
        } else {
            pool.setCorePoolSize(core);
            pool.setMaximumPoolSize(max);
        }
        note("resize " + core + " " + max, "ok");
    }

    void prestart() {
        // After shutdown, how many threads "all" starts is a race with their emptying the queue.
        if (pool.isShutdown() || random.nextBoolean()) {
            note("prestart", "started " + (pool.prestartCoreThread() ? 1 : 0));
        } else {
            note("prestart_all", "started " + pool.prestartAllCoreThreads());
        }
    }

    void shutdown() {
        pool.shutdown();
        note("shutdown", "ok");
    }

    void shutdownNow() {
        List<Runnable> returned = pool.shutdownNow();
        waiting.removeAll(returned);
        note("shutdown_now", "returned " + ids(returned));
    }

    static String ids(Collection<? extends Runnable> tasks) {
        return tasks.stream().map(task -> "" + ((Gated) task).id).collect(Collectors.joining(",", "[", "]"));
    }

    void note(String step, String outcome) {
        settle();
        String state = pool.isTerminated() ? "terminated" : pool.isShutdown() ? "terminating" : "open";
        out.printf("%s | %s | %s threads=%d peak=%d queued=%d completed=%d running=%s%n",
                step, outcome, state, pool.getPoolSize(), pool.getLargestPoolSize(),
                pool.getQueue().size(), pool.getCompletedTaskCount(), ids(running.values()));
    }

    enum Rest { GONE, AT_GATE, IDLE, MOVING }

    /** Waits until nothing can move. One look is not atomic, so two in a row must agree. */
    void settle() {
        long deadline = System.nanoTime() + TimeUnit.SECONDS.toNanos(60);
        List<Rest> previous = null;
        while (true) {
            List<Rest> look = threads.stream().map(this::rest).toList();
            int queued = pool.getQueue().size();
            boolean still = !look.contains(Rest.MOVING)
                    && look.size() == threads.size()
                    && waiting.size() == queued
                    && (queued == 0 || !look.contains(Rest.IDLE));
            if (still && look.equals(previous)) return;
            previous = still ? look : null;
            if (System.nanoTime() > deadline) throw new IllegalStateException("never settled: " + look);
            if (!still) LockSupport.parkNanos(20_000);
        }
    }

    Rest rest(Thread thread) {
        if (running.values().stream().anyMatch(task -> task.worker == thread)) return Rest.AT_GATE;
        if (thread.isInterrupted() && thread.isAlive()) return Rest.MOVING;
        Object blocker = LockSupport.getBlocker(thread);
        return switch (thread.getState()) {
            case TERMINATED -> Rest.GONE;
            // A synchronizer is a lock or a gate just opened; anything else is the queue.
            case WAITING, TIMED_WAITING ->
                    blocker == null || blocker instanceof AbstractQueuedSynchronizer ? Rest.MOVING : Rest.IDLE;
            default -> Rest.MOVING;
        };
    }
}
