//! Going through the keys.

use crate::{CallError, Client, Pipeline, Reply, driver::Shape, pipeline::Effect};

/// How many keys one request looks at.
const COUNT: &[u8] = b"1000";

/// Yields each matching key that is there from its start to its end, once. It outlasts failovers.
pub struct Scan {
    client: Client,
    pattern: Vec<u8>,
    /// `None` after the last request.
    cursor: Option<Vec<u8>>,
    keys: std::vec::IntoIter<Vec<u8>>,
}

impl Client {
    /// `SCAN`: the keys that match a pattern such as `user:*`, in no useful order.
    ///
    /// ```no_run
    /// # async fn example(client: recipe_client::Client) -> Result<(), recipe_client::CallError> {
    /// let mut users = client.scan("user:*");
    /// while let Some(key) = users.next_key().await? {
    ///     println!("{}", key.escape_ascii());
    /// }
    /// # Ok(())
    /// # }
    /// ```
    pub fn scan(&self, pattern: impl AsRef<[u8]>) -> Scan {
        let (pattern, keys) = (pattern.as_ref().into(), Default::default());
        Scan { client: self.clone(), pattern, cursor: Some(b"0".into()), keys }
    }
}

impl Scan {
    /// The next key, or `None` at the end. After an error or a cancellation, it can be called again.
    pub async fn next_key(&mut self) -> Result<Option<Vec<u8>>, CallError> {
        while self.keys.len() == 0
            && let Some(cursor) = &self.cursor
        {
            let mut pipeline = Pipeline::new();
            pipeline
                .push(Effect::Reads, &[b"SCAN", cursor, b"MATCH", &self.pattern, b"COUNT", COUNT]);
            let parts: Vec<Reply> = self.client.one(pipeline, Shape::Plain).await?;
            let [cursor, keys] = <[_; 2]>::try_from(parts)
                .map_err(|parts| CallError::Unexpected(Reply::Array(parts)))?;
            let (cursor, keys): (Vec<u8>, Vec<Vec<u8>>) =
                (cursor.into_result()?, keys.into_result()?);
            (self.cursor, self.keys) = (Some(cursor).filter(|it| it != b"0"), keys.into_iter());
        }
        Ok(self.keys.next())
    }
}
