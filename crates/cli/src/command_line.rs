//! What a program chooses about its command line.

use std::process::ExitCode;
use std::sync::Arc;

use recipe_core::{Protocol, ProtocolKind, Service};
use recipe_replica::KeyValue;
use recipe_sim::{ServiceKind, Specification};

use crate::protocols::Protocols;
use crate::{FAILURE, output, spool};

/// The whole `recipe` command line, for protocols and a service of your choice. Its help and its
/// messages name your program.
///
/// ```no_run
/// # use recipe_raft::Raft as MyProtocol;
/// # use recipe_replica::KeyValue as MyService;
/// fn main() -> std::process::ExitCode {
///     recipe_cli::CommandLine::new().protocol::<MyProtocol>().service(MyService).run()
/// }
/// ```
#[derive(Default)]
#[must_use = "it does nothing until it is run"]
pub struct CommandLine {
    pub(crate) protocols: Vec<ProtocolKind>,
    own_service: Option<Arc<dyn Service>>,
    pub(crate) specification: Option<ServiceKind>,
}

impl CommandLine {
    /// A command line with the key-value service and no protocol yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a protocol for `--protocol` to choose. The first is the default.
    pub fn protocol<P: Protocol>(mut self) -> Self {
        self.protocols.push(ProtocolKind::of::<P>());
        self
    }

    /// Replicates `service` in place of the key-value store.
    ///
    /// Users reach it with `call`. The help then leaves out `get`, `set`, `del` and `bench`, which
    /// work only if the service answers the Redis commands that they send.
    pub fn service(mut self, service: impl Service + 'static) -> Self {
        self.own_service = Some(Arc::new(service));
        self
    }

    /// Has `sim` run this specification's service, in place of the key-value store.
    pub fn specification<S: Specification>(mut self) -> Self {
        self.specification = Some(ServiceKind::of::<S>());
        self
    }

    /// Runs the command that the process's arguments name, and reports any error on stderr.
    ///
    /// `up` starts this program again for each seat, so `main` must get here every time.
    pub fn run(self) -> ExitCode {
        let code = crate::run(&self).unwrap_or_else(|error| {
            output::note(format_args!("error: {}", output::one_line(&error)));
            ExitCode::from(FAILURE)
        });
        spool::finish();
        code
    }

    pub(crate) fn protocols(&self) -> Protocols<'_> {
        Protocols(&self.protocols)
    }

    pub(crate) fn is_key_value(&self) -> bool {
        self.own_service.is_none()
    }

    pub(crate) fn chosen_service(&self) -> Arc<dyn Service> {
        self.own_service.clone().unwrap_or_else(|| Arc::new(KeyValue))
    }
}
