//! A connection for each worker, and a query that stops when its client hangs up.

use std::error::Error;
use std::path::PathBuf;

use ctlpool::{PoolHandle, Stateful, current};
use rusqlite::Connection;

pub fn open(pool: &PoolHandle, path: PathBuf) -> Stateful<Connection> {
    pool.with_state(move || {
        let connection = Connection::open(&path)?;
        // SQLite asks this every 10,000 instructions, on the thread of the query.
        connection.progress_handler(10_000, Some(current::is_cancelled));
        Ok::<_, rusqlite::Error>(connection)
    })
}

pub async fn count(
    database: &Stateful<Connection>,
    sql: &'static str,
) -> Result<i64, Box<dyn Error + Send + Sync>> {
    let query = database.submit_async(move |connection| connection.query_row(sql, [], |row| row.get(0)));
    // A server drops the handler's future when its client hangs up, which cancels the task.
    Ok(query.await?.cancel_on_drop().await??)
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use ctlpool::{JoinError, ThreadPool};
    use tokio::time::{sleep, timeout};

    use super::*;

    const DEADLINE: Duration = Duration::from_secs(20);
    const ENDLESS: &str =
        "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT count(*) FROM n";

    #[tokio::test]
    async fn a_query_stops_when_its_client_hangs_up_and_the_connection_serves_the_next() {
        let (pool, folder) = (ThreadPool::single(), tempfile::tempdir().unwrap());
        let database = open(&pool, folder.path().join("db"));
        // Only the connection that made a temporary table can see it.
        let create =
            database.submit(|connection| connection.execute_batch("CREATE TEMP TABLE t AS SELECT 7"));
        create.unwrap().await.unwrap().unwrap();
        pool.wait_idle();

        let client_hangs_up = async {
            while pool.stats().active == 0 {
                sleep(Duration::from_millis(1)).await;
            }
            sleep(Duration::from_millis(20)).await;
        };
        tokio::select! {
            answer = count(&database, ENDLESS) => panic!("an endless query gave {answer:?}"),
            () = client_hangs_up => {}
        }
        assert_eq!(timeout(DEADLINE, count(&database, "SELECT * FROM t")).await.unwrap().unwrap(), 7);
    }

    #[tokio::test]
    async fn a_failed_connect_reaches_the_client_and_the_next_request_tries_again() {
        let (pool, folder) = (ThreadPool::single(), tempfile::tempdir().unwrap());
        let database = open(&pool, folder.path().join("missing/db"));
        let error = count(&database, "SELECT 1").await.unwrap_err().downcast::<JoinError>().unwrap();
        assert!(error.init_error().unwrap().is::<rusqlite::Error>());

        std::fs::create_dir(folder.path().join("missing")).unwrap();
        assert_eq!(count(&database, "SELECT 1").await.unwrap(), 1);
    }
}
