//! Rereads every table file, slowly and for ever, so that damage is found while the other replicas are whole.

use std::time::Duration;

use gyre_storage::Error;
use tokio::time::sleep;

use crate::host::Priority;
use crate::node::Node;

/// This much each second goes through a terabyte in three days.
const STEP: usize = 4 << 20;
const CHUNK: usize = 256 << 10;
const FIRST_REST: Duration = Duration::from_secs(60);
const REST: Duration = Duration::from_secs(600);

impl Node {
    pub(crate) async fn scrub(&self) -> ! {
        sleep(FIRST_REST).await;
        loop {
            for file in self.store.files() {
                self.scrub_file(file).await.unwrap_or_else(|error| self.complain(&error));
            }
            sleep(REST).await;
        }
    }

    async fn scrub_file(&self, file: u64) -> Result<(), Error> {
        let mut reading = self.offload(Priority::Background, move |store| store.reread(file)).await?;
        // A file that compaction has replaced is not held open, or its space would stay in use.
        while let Some(mut export) = reading.filter(|_| self.store.files().contains(&file)) {
            let read = move |_: &_| {
                export.next_chunk(CHUNK).map(|chunk| chunk.map(|chunk| (chunk.bytes.len(), export)))
            };
            let Some((bytes, export)) = self.offload(Priority::Background, read).await? else { break };
            sleep(Duration::from_secs_f64(bytes as f64 / STEP as f64)).await;
            reading = Some(export);
        }
        Ok(())
    }
}
