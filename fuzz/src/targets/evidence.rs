//! The check of quotes and their collateral.

use std::sync::LazyLock;

use recipe_attestation::{Collateral, amd, intel};
use recipe_core::fuzzing::{Target, choice, choose};
use recipe_test_vendor::Genuine;
use recipe_test_vendor::samples::{AUTHENTIC, Sample, sample};

/// The input is evidence, a quote or a file of collateral, in place of one from real hardware. No
/// evidence passes with another claim, and collateral reads back as it was.
pub const EVIDENCE: Target = Target { name: "evidence", seeds, check };

static SAMPLES: LazyLock<[(Genuine, Sample); 4]> =
    LazyLock::new(|| AUTHENTIC.map(sample).map(|sample| (sample.genuine(), sample)));

fn seeds() -> Vec<Vec<u8>> {
    let inputs =
        SAMPLES.iter().flat_map(|(it, sample)| [&it.evidence, &sample.quote, &sample.collateral]);
    inputs.enumerate().map(|(case, input)| choose(case, input)).collect()
}

fn check(input: &[u8]) -> bool {
    let (case, bytes) = choice(input, 3 * SAMPLES.len());
    let (genuine, Sample { tee, .. }) = &SAMPLES[case / 3];
    match case % 3 {
        0 => genuine.accepts_in_its_place(bytes),
        1 => {
            let is_ordered = intel::Order::of(*tee, bytes).is_ok() || amd::Order::of(bytes).is_ok();
            tee.claimed_measurement(bytes).is_ok() || is_ordered
        }
        _ => Collateral::from_file(*tee, bytes)
            .map(|read| assert_eq!(Collateral::from_file(*tee, &read.to_file()), Ok(read)))
            .is_ok(),
    }
}
