//! How far a search goes, and the mistakes that it has to find.

/// What may happen in a search. It starts from three seats that serve in their first view.
///
/// The first seat is the one that lies. It is also the coordinator.
#[derive(Clone, Copy, Default)]
pub struct Bounds {
    pub writes: u8,
    /// Voters join this many rounds, in each of this many views.
    pub rounds: u32,
    pub changes: u64,
    /// In this many views each report and fetch that a voter gets is a step of its own, which may
    /// never come. All others arrive at once.
    pub contested: u64,
    /// Reports that hosts keep, to deliver at any later time, as often as they like.
    pub delays: u8,
    pub restarts: u8,
    /// A restart of the first seat may leave its old replica running.
    pub has_twins: bool,
    /// The first seat serves no fetch.
    pub withholds: bool,
    /// The power fails everywhere, and the first seat shows any part of its disk, or one that it hid.
    /// While one of these may yet come, each entry's sync is a step of its own.
    pub blackouts: u8,
    /// All hosts may then roll their disks back together.
    pub all_lie: bool,
    /// The owner's command also starts anew without a blackout.
    pub owner_restarts: u8,
    /// It may start from the files that `recipe init` wrote.
    pub has_stale_owner: bool,
    /// The owner sees nothing before the first blackout.
    pub is_owner_away: bool,
    /// Two more seats come with a charter that adds them, and stay away after a blackout.
    pub grows: bool,
    /// They may also come back.
    pub new_seats_return: bool,
    pub mistake: Option<Mistake>,
}

/// Each is planted in what the real code is told, or in what is done with its answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mistake {
    /// A voter does not tell a later round what it has accepted.
    HidesAccepted,
    /// A voter goes on with the protocol after it has joined a round.
    RunsAfterPromise,
    /// A replica has the incarnation of the one before it.
    KeepsIncarnation,
    /// A source that did not deliver is not remembered.
    ForgetsFailedFetch,
    /// An opening entry is reported as synced before it is.
    OpensBeforeSync,
    /// A replica empties its disk when it catches up.
    EmptiesDiskToFetch,
    /// A replica that starts does not look for a charter in its log.
    IgnoresAnnouncement,
    /// The owner does not wait for the last seat.
    StartsFromMajority,
    /// The owner's date stands still.
    IgnoresDate,
    /// The owner does not store its record.
    LosesRecord,
}

impl Bounds {
    pub fn has(&self, mistake: Mistake) -> bool {
        self.mistake == Some(mistake)
    }
}
