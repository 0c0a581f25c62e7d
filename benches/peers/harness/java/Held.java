import java.util.concurrent.*;
import java.util.concurrent.atomic.AtomicLong;

/** What a pool does while every worker is busy, so that nothing leaves its queue. */
final class Held {
    static final int CANCELS = 16_384;

    /** Keeps every worker in a task until the result is counted down. */
    static CountDownLatch hold() throws Exception {
        var running = new CountDownLatch(JdkCell.workers);
        var gate = new CountDownLatch(1);
        for (int i = 0; i < JdkCell.workers; i++) {
            JdkCell.pool.execute(JdkCell.unchecked(() -> {
                running.countDown();
                gate.await();
            }));
        }
        running.await();
        return gate;
    }

    static void expect(long expected, long seen, String what) {
        if (seen != expected) throw new AssertionError(what + ": " + seen + ", not " + expected);
    }

    static RejectedExecutionHandler policy(String row) {
        return switch (row) {
            case "reject-abort" -> new ThreadPoolExecutor.AbortPolicy();
            case "reject-run" -> new ThreadPoolExecutor.CallerRunsPolicy();
            case "reject-discard" -> new ThreadPoolExecutor.DiscardPolicy();
            case "reject-oldest" -> new ThreadPoolExecutor.DiscardOldestPolicy();
            default -> (task, pool) -> JdkCell.Tally.count();
        };
    }

    static double reject(String row) throws Exception {
        var pool = (ThreadPoolExecutor) JdkCell.pool;
        pool.setRejectedExecutionHandler(policy(row));
        var gate = hold();
        var fillersRun = new AtomicLong();
        int places = JdkCell.capacity;
        for (int i = 0; i < places; i++) {
            pool.execute(() -> {
                fillersRun.incrementAndGet();
                JdkCell.Tally.count();
            });
        }
        long[] offered = {0}, refused = {0};
        double nanos = JdkCell.timePerOperation(end -> {
            long tasks = JdkCell.repeatUntil(end, () -> {
                try {
                    pool.execute(JdkCell.task());
                } catch (RejectedExecutionException full) {
                    refused[0]++;
                }
            });
            offered[0] += tasks;
            return tasks;
        });
        long counted = row.equals("reject-run") || row.equals("reject-custom") ? offered[0] : 0;
        long evicted = row.equals("reject-oldest") ? Math.min(offered[0], places) : 0;
        expect(row.equals("reject-abort") ? offered[0] : 0, refused[0], "refusals");
        expect(counted, JdkCell.Tally.total(), "tasks run or handled by the submitter");
        gate.countDown();
        JdkCell.Tally.waitFor(counted + places);
        expect(places - evicted, fillersRun.get(), "tasks that kept their places");
        return nanos;
    }

    /** Cancelled tasks stay queued until the workers drain them, which is timed too. */
    static double cancel() throws Exception {
        CountDownLatch[] gate = {hold()};
        double nanos = JdkCell.timePerOperation(end -> {
            for (int i = 0; i < CANCELS; i++) {
                if (!JdkCell.submit().cancel(false)) throw new AssertionError("not cancelled");
            }
            gate[0].countDown();
            gate[0] = hold();
            return CANCELS;
        });
        expect(0, JdkCell.Tally.total(), "cancelled tasks that ran");
        return nanos;
    }

    static double stats() throws Exception {
        var pool = (ThreadPoolExecutor) JdkCell.pool;
        int completed = 100, queued = Math.min(JdkCell.capacity, 10);
        for (int i = 0; i < completed; i++) pool.execute(JdkCell.task());
        JdkCell.Tally.waitFor(completed);
        hold();
        for (int i = 0; i < queued; i++) pool.execute(JdkCell.task());
        return JdkCell.timePerOperation(end -> JdkCell.repeatUntil(end, () -> {
            expect(JdkCell.workers, pool.getPoolSize(), "threads");
            expect(JdkCell.workers, pool.getActiveCount(), "active");
            expect(queued, pool.getQueue().size(), "queued");
            expect(completed, pool.getCompletedTaskCount(), "completed");
        }));
    }
}
