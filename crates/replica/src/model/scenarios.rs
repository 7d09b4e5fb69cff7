//! The searches. With `--nocapture` each says how many states it met.

use stateright::{Checker, HasDiscoveries, Model};

use super::bounds::{Bounds, Mistake};
use super::properties::*;

fn assert_holds(bounds: Bounds, reaches: &'static [&'static str]) {
    let done = Search::new(bounds, reaches)
        .checker()
        .finish_when(HasDiscoveries::AnyFailures)
        .spawn_bfs()
        .join();
    let (states, steps, depth) = (done.unique_state_count(), done.state_count(), done.max_depth());
    let own = done.model().machines().replicas.count();
    println!("{states} states, {steps} steps, depth {depth}, {own} states of a replica");
    // A failure ends the search early, so it goes before anything that was not reached.
    for (name, path) in done.discoveries() {
        assert!(reaches.contains(&name), "it is not true that {name}: {:?}", path.into_actions());
    }
    done.assert_properties();
}

fn assert_finds(mistake: Mistake, bounds: Bounds, broken: &'static str) {
    let checker = Search::new(Bounds { mistake: Some(mistake), ..bounds }, &[]).checker();
    let done = checker.finish_when(HasDiscoveries::AnyOf([broken].into())).spawn_bfs().join();
    println!("{mistake:?}: {:?}", done.assert_any_discovery(broken).into_actions());
}

fn change() -> Bounds {
    Bounds { writes: 1, rounds: 1, changes: 1, contested: 1, ..Bounds::default() }
}

fn cold_start() -> Bounds {
    Bounds { writes: 1, blackouts: 1, ..Bounds::default() }
}

fn growth() -> Bounds {
    Bounds { grows: true, rounds: 1, changes: 2, ..cold_start() }
}

/// Each line is a search that must pass, what it must reach, and the mistakes that it must find.
macro_rules! searches {
    ($($(#[$mark:meta])* $name:ident: $bounds:expr, $reaches:expr
        $(, $mistake:ident breaks $broken:ident)*;)*) => {$(
        #[test]
        $(#[$mark])*
        fn $name() {
            assert_holds($bounds, &$reaches);
            $(assert_finds(Mistake::$mistake, $bounds, $broken);)*
        }
    )*};
}

searches! {
    proposers_compete: Bounds { rounds: 2, ..change() }, [RIVALS, CARRIED_OVER],
        HidesAccepted breaks ONE_VIEW, RunsAfterPromise breaks NOTHING_LOST;
    a_report_comes_late_or_again: Bounds { delays: 1, ..change() }, [CARRIED_OVER];
    a_seat_restarts_or_has_a_twin:
        Bounds { writes: 0, restarts: 1, has_twins: true, ..change() }, [TWIN_VOTES],
        KeepsIncarnation breaks ONE_VOTER;
    a_seat_withholds_its_log: Bounds { withholds: true, ..change() }, [WITHHELD],
        ForgetsFailedFetch breaks COMPLETES;

    the_power_fails_during_a_change:
        Bounds { rounds: 1, changes: 1, ..cold_start() }, [CARRIED_OVER, SURVIVES],
        OpensBeforeSync breaks NOTHING_LOST, StartsFromMajority breaks NOTHING_LOST;
    the_power_fails_during_a_transfer: Bounds { restarts: 1, ..cold_start() }, [SURVIVES],
        EmptiesDiskToFetch breaks NOTHING_LOST;
    the_power_fails_during_a_cold_start:
        Bounds { blackouts: 2, has_stale_owner: true, ..cold_start() }, [SURVIVES, BEGINS_AGAIN],
        IgnoresDate breaks ONE_VIEW;
    all_disks_are_rolled_back: Bounds { all_lie: true, ..cold_start() }, [SURVIVES, REFUSES],
        LosesRecord breaks NOTHING_LOST;
    a_stale_owner_meets_only_the_old_seats:
        Bounds { is_owner_away: true, ..growth() }, [ON_NEW_SEATS],
        IgnoresAnnouncement breaks NOTHING_LOST;
}

/// `.ci/long models` runs these.
mod long {
    use super::*;

    searches! {
        #[ignore = "long"]
        three_rounds: Bounds { rounds: 3, ..change() }, [RIVALS, CARRIED_OVER];
        #[ignore = "long"]
        two_rounds_with_a_late_report: Bounds { rounds: 2, delays: 1, ..change() }, [RIVALS];
        #[ignore = "long"]
        two_rounds_with_a_twin:
            Bounds { rounds: 2, restarts: 1, has_twins: true, ..change() }, [RIVALS, TWIN_VOTES];
        #[ignore = "long"]
        two_rounds_with_a_withheld_log: Bounds { rounds: 2, withholds: true, ..change() }, [WITHHELD];
        #[ignore = "long"]
        three_blackouts:
            Bounds { blackouts: 3, has_stale_owner: true, ..cold_start() }, [SURVIVES, BEGINS_AGAIN];
        #[ignore = "long"]
        twins_and_a_restarted_owner_in_a_cold_start:
            Bounds { restarts: 1, has_twins: true, owner_restarts: 1, has_stale_owner: true, ..cold_start() },
            [SURVIVES, BEGINS_AGAIN];
        #[ignore = "long"]
        two_rollbacks_of_all_disks:
            Bounds { blackouts: 2, all_lie: true, ..cold_start() }, [SURVIVES, REFUSES];
        #[ignore = "long"]
        a_cold_start_of_a_grown_cluster:
            Bounds { new_seats_return: true, is_owner_away: true, ..growth() }, [GROWN];
    }
}
