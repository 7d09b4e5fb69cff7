//! Round trip and message rate of shielded messages between two processes: over loopback TCP and,
//! with the `dpdk` feature, over memif.
//!
//! `cargo bench` fails if DPDK's round trip for the smallest message is more than a quarter of
//! TCP's. `cargo test` runs each measurement briefly, and judges none.

mod party;
mod ways;

use std::time::{Duration, Instant};

use self::party::{Driver, Outcome};
use self::ways::Way;

const SIZES: [usize; 4] = [64, 256, 1024, 4096];
/// How many messages are on their way while the rate is measured.
const IN_FLIGHT: usize = 64;
/// Transports take turns, so that a busy moment of the machine does not fall on one alone.
const ROUNDS: usize = 5;
const GREATEST_RATIO: f64 = 0.25;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Outcome<()> {
    if let Some(echo) = party::echo_if_asked() {
        return echo.await;
    }
    let is_timed = std::env::args().any(|argument| argument == "--bench");
    let period = Duration::from_millis(if is_timed { 200 } else { 2 });
    let mut drivers = Vec::new();
    for way in Way::ALL {
        drivers.push(Driver::start(*way).await?);
    }
    party::keep_to_core(0);

    println!("transport  bytes  round trip (µs)  of TCP's  messages a second, each way");
    let mut smallest_ratio = None;
    for size in SIZES {
        let mut samples = vec![(Vec::new(), Vec::new()); drivers.len()];
        for _ in 0..ROUNDS {
            for (driver, (trips, rates)) in drivers.iter_mut().zip(&mut samples) {
                trips.push(1e6 / rate(driver, size, 1, period).await?);
                rates.push(rate(driver, size, IN_FLIGHT, period).await?);
            }
        }
        let medians: Vec<_> =
            samples.into_iter().map(|(trips, rates)| (median(trips), median(rates))).collect();
        for (way, (trip, rate)) in Way::ALL.iter().zip(&medians) {
            let ratio = trip / medians[0].0;
            println!("{:<9}  {size:>5}  {trip:>15.2}  {ratio:>8.2}  {rate:>27.0}", way.name());
            if way.name() == "dpdk" {
                smallest_ratio.get_or_insert(ratio);
            }
        }
    }
    match smallest_ratio {
        Some(ratio) if is_timed && ratio > GREATEST_RATIO => {
            Err(format!("DPDK takes {ratio:.2} of TCP's round trip, over {GREATEST_RATIO}").into())
        }
        _ => Ok(()),
    }
}

/// Echoes a second.
async fn rate(
    driver: &mut Driver,
    size: usize,
    in_flight: usize,
    period: Duration,
) -> Outcome<f64> {
    // The other side may be asleep.
    driver.exchange(size, in_flight, period / 10).await?;
    let start = Instant::now();
    let echoes = driver.exchange(size, in_flight, period).await?;
    Ok(echoes as f64 / start.elapsed().as_secs_f64())
}

fn median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}
