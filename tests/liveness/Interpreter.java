import java.util.*;
import java.util.concurrent.*;
import java.util.concurrent.atomic.*;
import java.util.concurrent.locks.LockSupport;

/**
 * Runs programs of the liveness check on a real ThreadPoolExecutor. Each argument is a program's
 * text, and each line of output has its outsiders' values. program.rs says what the steps mean.
 */
public class Interpreter {
    static final int ROUNDS_OWED = 3;
    static final int ROUNDS_WITH_CHILD = 100;
    static final int DEADLINE_SECONDS = 120;

    /** A word, or a word and its arguments in parentheses. */
    record Node(String name, List<Node> arguments) {
        static Node parse(Deque<String> tokens) {
            String first = tokens.pop();
            if (!first.equals("(")) return new Node(first, List.of());
            Node node = new Node(tokens.pop(), new ArrayList<>());
            while (!tokens.peek().equals(")")) node.arguments.add(parse(tokens));
            tokens.pop();
            return node;
        }

        Node get(int index) {
            return arguments.get(index);
        }

        long number(int index) {
            return Long.parseLong(get(index).name);
        }

        List<Node> from(int index) {
            return arguments.subList(index, arguments.size());
        }
    }

    public static void main(String[] programs) throws Exception {
        // A hung program would keep the process alive.
        Thread.setDefaultUncaughtExceptionHandler((thread, error) -> {
            error.printStackTrace();
            Runtime.getRuntime().halt(1);
        });
        for (String text : programs) {
            String[] tokens = text.replace("(", "( ").replace(")", " )").split(" ");
            Node program = Node.parse(new ArrayDeque<>(List.of(tokens)));
            FutureTask<String> run = new FutureTask<>(new Interpreter(program)::run);
            new Thread(run).start();
            try {
                System.out.println(run.get(DEADLINE_SECONDS, TimeUnit.SECONDS));
            } catch (TimeoutException | ExecutionException error) {
                throw new IllegalStateException(text, error);
            }
        }
    }

    final Node program;
    final ThreadPoolExecutor pool;
    final long stopAfter;
    final CountDownLatch stopIsDue = new CountDownLatch(1);
    final AtomicLong progress = new AtomicLong();
    /** The outsiders, tasks of trees and repeating tasks that have work left. */
    final AtomicLong unfinished = new AtomicLong();

    Interpreter(Node program) {
        this.program = program;
        Node settings = program.get(1), kind = settings.get(2);
        BlockingQueue<Runnable> queue = switch (kind.name) {
            case "Bounded" -> new ArrayBlockingQueue<>((int) kind.number(0));
            case "Linked" -> new LinkedBlockingQueue<>((int) kind.number(0));
            case "Unbounded" -> new LinkedBlockingQueue<>();
            case "Handoff" -> new SynchronousQueue<>();
            default -> throw new AssertionError(kind.name);
        };
        pool = new ThreadPoolExecutor((int) settings.number(0), (int) settings.number(1), 1, TimeUnit.HOURS, queue);
        stopAfter = program.get(2).number(0);
    }

    String run() throws Exception {
        List<FutureTask<Long>> outsiders = new ArrayList<>();
        for (Node task : program.from(3)) {
            outsiders.add(new FutureTask<>(() -> {
                try {
                    return task(task);
                } finally {
                    finishOne();
                }
            }));
        }
        unfinished.set(outsiders.size());
        List<Thread> threads = outsiders.stream().map(Thread::new).toList();
        threads.forEach(Thread::start);
        if (stopAfter > 0) stopIsDue.await();

        // Java has no drop. A shutdown gives the same values, since refused work is done by its submitter.
        boolean isAbrupt = program.get(2).name.equals("ShutdownNow");
        if (isAbrupt) {
            pool.shutdownNow();
            threads.forEach(Thread::interrupt);
        } else {
            pool.shutdown();
        }
        pool.awaitTermination(1, TimeUnit.HOURS);
        for (Thread thread : threads) thread.join();
        if (isAbrupt) return "stopped";
        List<Long> values = new ArrayList<>();
        for (Future<Long> outsider : outsiders) values.add(outsider.get());
        return values.toString();
    }

    void finishOne() {
        if (unfinished.decrementAndGet() == 0) stopIsDue.countDown();
    }

    /** Begins a task: counts it, and spends its cost. */
    void begin(long micros) {
        if (progress.incrementAndGet() == stopAfter) stopIsDue.countDown();
        LockSupport.parkNanos(micros * 1000);
    }

    long task(Node task) throws Exception {
        begin(task.number(0));
        long value = 1;
        for (Node step : task.from(1)) value += step(step);
        return value;
    }

    long step(Node step) throws Exception {
        switch (step.name) {
            case "Join", "Completions", "InvokeAll":
                return fan(step.name, (int) step.number(0), () -> task(step.get(1)));
            case "Urgent":
                return fan("Join", 1, () -> 1L);
            case "Race":
                return race(step.number(0), step.number(1), step.number(2));
            case "Backward":
                return backward(step.number(0));
            case "Forward":
                return forward(step.number(0));
            case "Tree":
                tree(step.number(0), step.number(1));
                return 0;
            case "Repeat":
                for (int i = 0; i < step.number(0); i++) {
                    unfinished.incrementAndGet();
                    repeat(step.number(1), step.get(2).name, 1);
                }
                return 0;
            default:
                throw new AssertionError(step.name);
        }
    }

    /** Returns whether the pool accepted the task. */
    boolean offer(Runnable task) {
        try {
            pool.execute(task);
            return true;
        } catch (RejectedExecutionException refused) {
            return false;
        }
    }

    long fan(String wait, int width, Callable<Long> task) throws Exception {
        CompletionService<Long> completions = new ExecutorCompletionService<>(pool);
        List<Future<Long>> accepted = new ArrayList<>();
        try {
            if (wait.equals("InvokeAll")) accepted = pool.invokeAll(Collections.nCopies(width, task));
            while (accepted.size() < width) {
                accepted.add(wait.equals("Join") ? pool.submit(task) : completions.submit(task));
            }
        } catch (RejectedExecutionException refused) {
            // The rest run here.
        }
        long value = 0;
        for (int i = accepted.size(); i < width; i++) value += task.call();
        for (Future<Long> next : accepted) value += (wait.equals("Completions") ? completions.take() : next).get();
        return value;
    }

    long race(long losers, long winner, long cost) throws Exception {
        List<Callable<Long>> runners = new ArrayList<>();
        for (int index = 0; index <= losers; index++) {
            boolean wins = index == winner;
            runners.add(() -> {
                begin(cost);
                if (!wins) Thread.sleep(Long.MAX_VALUE);
                return 1L;
            });
        }
        try {
            return pool.invokeAny(runners);
        } catch (RejectedExecutionException refused) {
            return 1;
        }
    }

    long backward(long links) throws Exception {
        Future<Long> last = CompletableFuture.completedFuture(0L);
        for (long link = 0; link < links; link++) {
            Future<Long> before = last;
            FutureTask<Long> next = new FutureTask<>(() -> {
                begin(0);
                return before.get() + 1;
            });
            last = offer(next) ? next : CompletableFuture.completedFuture(before.get() + 1);
        }
        return last.get();
    }

    long forward(long links) throws Exception {
        for (long done = 1; done <= links; done++) {
            long left = links - done;
            FutureTask<Long> next = new FutureTask<>(() -> {
                begin(0);
                return forward(left);
            });
            if (offer(next)) return next.get() + done;
        }
        return links;
    }

    void tree(long depth, long cost) {
        unfinished.incrementAndGet();
        Runnable branch = () -> {
            begin(cost);
            for (int i = 0; depth > 0 && i < 2; i++) tree(depth - 1, cost);
            finishOne();
        };
        if (!offer(branch)) branch.run();
    }

    void repeat(long cost, String child, int round) {
        boolean isAccepted = offer(() -> {
            if (round <= ROUNDS_OWED) begin(cost);
            else LockSupport.parkNanos(cost * 1000);
            if (round == ROUNDS_OWED) finishOne();
            if (unfinished.get() == 0) return;
            if (child.equals("Before") && round <= ROUNDS_WITH_CHILD) offer(() -> {});
            repeat(cost, child, round + 1);
            if (child.equals("After") && round <= ROUNDS_WITH_CHILD) offer(() -> {});
        });
        if (!isAccepted && round <= ROUNDS_OWED) finishOne();
    }
}
