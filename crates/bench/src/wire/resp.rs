//! A batch as a pipeline of `GET` and `SET`.

use rand::Rng;
use recipe_client::{Connection, Credentials, Error, Frame};

use crate::{ledger::Ledger, workload::Request};

pub(crate) struct Resp {
    pub(super) connection: Connection,
    scratch_value: Vec<u8>,
}

impl Resp {
    pub(super) async fn open(
        address: &str,
        credentials: Option<&Credentials>,
    ) -> Result<Self, Error> {
        let connection = Connection::open(address, credentials).await?;
        Ok(Self { connection, scratch_value: Vec::new() })
    }

    pub(super) async fn exchange(
        &mut self,
        ledger: &mut Ledger<'_>,
        rng: &mut impl Rng,
    ) -> Result<(), Error> {
        for &request in ledger.batch {
            match request {
                Request::Get(key) => self.connection.queue(&[b"GET", &key.name()]),
                Request::Set(key) => {
                    let values = &ledger.shared.workload.values;
                    values.write(key, rng.next_u32(), &mut self.scratch_value);
                    self.connection.queue(&[b"SET", &key.name(), &self.scratch_value]);
                }
            }
        }
        let mut position = 0;
        while self.connection.awaits_replies() {
            self.connection.exchange().await?;
            ledger.note_arrival();
            while let Some(reply) = self.connection.next_frame()? {
                ledger.settle(position, reply);
                position += 1;
                if matches!(reply, Frame::Array(1..)) {
                    // Its elements would be mistaken for the replies that follow.
                    return Err(Error::OutOfStep { address: ledger.address.to_owned() });
                }
            }
        }
        Ok(())
    }
}
