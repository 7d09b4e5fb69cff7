//! Which request comes next, and which reply is right for it.

use std::fmt;

use rand::{Rng, RngExt};
use rand_distr::{Bernoulli, Distribution, weighted::WeightedAliasIndex};
use recipe_client::Frame;

use crate::{
    Options,
    record::{Key, Values},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Request {
    Get(Key),
    Set(Key),
}

impl fmt::Display for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (command, key) = match self {
            Self::Get(key) => ("GET", key),
            Self::Set(key) => ("SET", key),
        };
        write!(f, "{command} {}", key.name().escape_ascii())
    }
}

pub(crate) struct Workload {
    /// An alias table is exact for any skew, and a draw costs one look-up.
    popularity: WeightedAliasIndex<f64>,
    is_read: Bernoulli,
    pub(crate) values: Values,
}

impl Workload {
    /// The `options` must have been validated.
    pub(crate) fn new(options: &Options) -> Self {
        let weights = (1..=options.keys).map(|rank| (rank as f64).powf(-options.zipf));
        Self {
            popularity: WeightedAliasIndex::new(weights.collect()).expect("weights are positive"),
            is_read: Bernoulli::new(options.reads / 100.0).expect("reads is a percentage"),
            values: Values::new(options.value_size),
        }
    }

    pub(crate) fn draw(&self, rng: &mut impl Rng) -> Request {
        let key = Key::new(self.popularity.sample(rng));
        match rng.sample(self.is_read) {
            true => Request::Get(key),
            false => Request::Set(key),
        }
    }

    /// Every key is preloaded and none is deleted, so a missing value is wrong too.
    pub(crate) fn accepts(&self, request: Request, reply: Frame<'_>) -> bool {
        match (request, reply) {
            (Request::Get(key), Frame::Bulk(value)) => self.values.belongs_to(key, value),
            (Request::Set(_), Frame::Simple(b"OK")) => true,
            _ => false,
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::{SeedableRng, rngs::SmallRng};

    use super::*;

    /// The share of many drawn requests for which `counts` holds.
    fn share(options: &Options, counts: impl Fn(Request) -> bool) -> f64 {
        const DRAWS: usize = 200_000;
        let (workload, mut rng) = (Workload::new(options), SmallRng::seed_from_u64(1));
        let hits = (0..DRAWS).filter(|_| counts(workload.draw(&mut rng)));
        hits.count() as f64 / DRAWS as f64
    }

    #[test]
    fn reads_take_their_share() {
        for (reads, tolerance) in [(0.0, 0.0), (90.0, 0.005), (100.0, 0.0)] {
            let options = Options { reads, ..Options::default() };
            let share = share(&options, |request| matches!(request, Request::Get(_)));
            assert!((share - reads / 100.0).abs() <= tolerance, "{share}");
        }
    }

    #[test]
    fn keys_follow_zipfs_law() {
        // At 0.99 over 10,000 keys, the weights 1/rank^0.99 sum to 10.224.
        for (keys, zipf, rank, expected) in [
            (10_000, 0.99, 1, 0.0978),
            (10_000, 0.99, 10, 0.0100),
            (10, 0.0, 10, 0.1),
            (1, 10.0, 1, 1.0),
        ] {
            let options = Options { keys, zipf, reads: 100.0, ..Options::default() };
            let wanted = Request::Get(Key::new(rank - 1));
            let share = share(&options, |request| request == wanted);
            assert!((share / expected - 1.0).abs() < 0.05, "{rank}: {share}");
        }
    }
}
