//! Transactions. Each is one request that carries its watches, so it needs no connection of its own.

use std::sync::atomic::Ordering::Relaxed;

use crate::{CallError, Client, Pipeline, Reply, driver::Shape, pipeline::Effect};

/// Keys that must not change before a transaction runs.
#[derive(Debug)]
pub struct Watch {
    client: Client,
    /// The command that names the keys, and the position in the log since which they are watched.
    command: Pipeline,
    lost_sessions: u64,
}

impl Client {
    /// `MULTI` and `EXEC`: runs commands as one, and returns a reply to each.
    pub async fn exec(&self, commands: Pipeline) -> Result<Vec<Reply>, CallError> {
        let replies = self.transact(Pipeline::new(), commands, None).await?;
        replies.ok_or(CallError::Unexpected(Reply::Nil))
    }

    /// `WATCH`: starts watching keys. Read them afterwards, and then call [`Watch::exec`].
    ///
    /// ```no_run
    /// # async fn example(client: recipe_client::Client) -> Result<(), recipe_client::CallError> {
    /// loop {
    ///     let watch = client.watch(["from"]).await?;
    ///     let Some(value) = client.get("from").await? else { break };
    ///     let mut moving = recipe_client::Pipeline::new();
    ///     moving.del(["from"]).set("to", value);
    ///     if watch.exec(moving).await?.is_some() {
    ///         break;
    ///     }
    /// }
    /// # Ok(())
    /// # }
    /// ```
    pub async fn watch(
        &self,
        keys: impl IntoIterator<Item: AsRef<[u8]>>,
    ) -> Result<Watch, CallError> {
        let lost_sessions = self.lost_sessions().load(Relaxed);
        let (mut ask, mut command) = (Pipeline::new(), Pipeline::new());
        ask.push(Effect::Reads, &[b"RECIPE.POSITION"]);
        let position: u64 = self.one(ask, Shape::Position).await?;
        command.push_each(Effect::Reads, &[b"RECIPE.WATCH", position.to_string().as_bytes()], keys);
        Ok(Watch { client: self.clone(), command, lost_sessions })
    }

    async fn transact(
        &self,
        mut whole: Pipeline,
        commands: Pipeline,
        lost_sessions: Option<u64>,
    ) -> Result<Option<Vec<Reply>>, CallError> {
        whole.push(Effect::Reads, &[b"MULTI"]);
        whole.bytes.extend_from_slice(&commands.bytes);
        whole.count += commands.count;
        whole.push(Effect::Reads, &[b"EXEC"]);
        whole.longest_bytes = whole.longest_bytes.max(commands.longest_bytes);
        (whole.may_write, whole.stateful, whole.flaw) =
            (commands.may_write, commands.stateful, commands.flaw);
        let mut replies = self.submit(whole, Shape::Transaction { lost_sessions }).await?;
        // The first error says more than the `EXECABORT` that it leads to.
        match replies.iter().position(|reply| matches!(reply, Reply::Error(_))) {
            Some(first) => replies.swap_remove(first).into_result(),
            None => replies.pop().unwrap_or(Reply::Nil).into_result(),
        }
    }
}

impl Watch {
    /// Runs commands as one, and returns a reply to each. `None` means that none of them ran,
    /// because a watched key may have changed.
    pub async fn exec(self, commands: Pipeline) -> Result<Option<Vec<Reply>>, CallError> {
        self.client.transact(self.command, commands, Some(self.lost_sessions)).await
    }
}
