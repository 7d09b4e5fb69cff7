use std::sync::Arc;

use recipe_attestation::Software;

use super::*;
use crate::owner::Founding;

/// The links of seats 1 and 2 of one cluster, and of seat 1 of another.
fn parties() -> [Links; 3] {
    let entropy = &mut Entropy::from_system();
    let founding = Founding { platform: Software::NAME, seats: 3, ..Founding::default() };
    let [ours, theirs] = [(); 2].map(|()| founding.clone().found(entropy).unwrap());
    [(&ours, 1), (&ours, 2), (&theirs, 1)].map(|(cluster, number)| {
        let (me, ticket) =
            (Party::try_from(number).unwrap(), cluster.tickets[usize::from(number) - 1].clone());
        let admission =
            Admission::new(cluster.charter.clone(), Arc::new(Software), me, ticket, entropy);
        Links::new(admission.unwrap(), Limits::default(), MIN_FRAME_BYTES, entropy.fork()).unwrap()
    })
}

fn hello(from: &mut Links) -> Bytes {
    from.tick(Duration::ZERO, Duration::ZERO, &mut Counters::default());
    from.poll_frame().unwrap().1
}

#[test]
fn a_flood_of_hellos_costs_little_and_keeps_nobody_out() {
    let [mut one, mut two, mut stranger] = parties();
    let (junk, counters) = (hello(&mut stranger), &mut Counters::default());
    (0..1000).for_each(|_| _ = two.handle_frame(Route::Return(1), &junk, Duration::ZERO, counters));
    assert!((1..10).contains(&counters.refused_handshakes) && two.poll_frame().is_none());
    two.handle_frame(Route::Return(2), &hello(&mut one), Duration::ZERO, counters);
    assert_eq!(two.poll_frame().map(|(route, _)| route), Some(Route::Return(2)));
}

#[test]
fn frames_that_the_host_never_takes_do_not_pile_up() {
    let [mut one, mut two, _] = parties();
    let (hello, counters) = (hello(&mut one), &mut Counters::default());
    for _ in 0..3 * MAX_QUEUED_FRAMES {
        two.handle_frame(Route::Return(1), &hello, Duration::ZERO, counters);
    }
    assert_eq!(std::iter::from_fn(|| two.poll_frame()).count(), MAX_QUEUED_FRAMES + 1);
}
