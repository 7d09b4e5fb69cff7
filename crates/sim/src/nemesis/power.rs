//! The powers that hosts have in random runs.

use crate::plan::Mode;

/// Something that hosts can do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumIter)]
pub(crate) enum Power {
    Weather,
    /// Puts some seats far from the others, so that what is sent to all arrives at different times.
    Lag,
    /// Gives a seat's links a long round trip, or little bandwidth.
    Throttle,
    SlowDisk,
    Isolate,
    CutOneWay,
    CutOnePair,
    /// Cuts a coordinator off just as it takes over, or just as it first commits.
    Ambush,
    Pause,
    BendClock,
    CutClients,
    Crash,
    /// As SIGTERM does.
    ShutDown,
    Unplug,
    FillDisk,
    Blackout,
    /// With an old copy of its directory.
    RestartOwner,
    /// The owner adds, removes or replaces seats.
    ChangeSeats,
    Twin,
    FakeSyncs,
    FlipFile,
    TruncateFile,
    SwapFile,
    RollBackDisk,
    AlterArena,
}

impl Power {
    pub fn name(self) -> &'static str {
        match self {
            Power::Weather => "meddle with frames",
            Power::Lag => "slow links down",
            Power::Throttle => "throttle links",
            Power::SlowDisk => "slow the disk down",
            Power::Isolate => "isolate",
            Power::CutOneWay => "cut a link one way",
            Power::CutOnePair => "cut one link",
            Power::Ambush => "ambush the coordinator",
            Power::Pause => "pause",
            Power::BendClock => "bend the clock",
            Power::CutClients => "cut clients off",
            Power::Crash => "crash",
            Power::ShutDown => "shut down",
            Power::Unplug => "cut the power",
            Power::FillDisk => "fill the disk",
            Power::Blackout => "cut the power everywhere",
            Power::RestartOwner => "restart the owner",
            Power::ChangeSeats => "change the seats",
            Power::Twin => "start a second replica",
            Power::FakeSyncs => "fake syncs",
            Power::FlipFile => "flip a bit in a file",
            Power::TruncateFile => "truncate a file",
            Power::SwapFile => "swap a file",
            Power::RollBackDisk => "roll the disk back",
            Power::AlterArena => "alter the arena",
        }
    }

    pub fn is_lie(self) -> bool {
        self as u8 >= Power::Twin as u8
    }

    fn needs_new_view(self) -> bool {
        self as u8 >= Power::Crash as u8
    }

    pub fn hits_all(self) -> bool {
        matches!(self, Power::Blackout | Power::RestartOwner | Power::ChangeSeats)
    }

    pub fn suits(self, mode: Mode) -> bool {
        match mode {
            Mode::Minority => true,
            Mode::Anarchy => !self.hits_all(),
            Mode::FixedView => !self.needs_new_view(),
        }
    }
}
