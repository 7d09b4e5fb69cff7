//! How a user's service is put into the simulator.

use recipe_core::{Command, Entropy, Reply, Service};

/// What the simulator needs to test a [`Service`] of your own.
///
/// It sends [drawn](Self::draw) commands to a cluster with hostile hosts. Then it runs them one at a
/// time, in the cluster's order, on a fresh service with one store, and demands the same replies and
/// the same store. That finds a service which is not deterministic, or keeps state outside the store.
/// With [`expect`](Self::expect) it also finds one that is simply wrong.
///
/// The simulator keeps the keys `probe` and `last` in the same store, for its own requests.
///
/// ```
/// use recipe_core::{Command, Entropy, Reply, Service};
/// use recipe_sim::Specification;
///
/// /// The built-in service, as a counter.
/// #[derive(Default)]
/// struct Counter(i64);
///
/// impl Specification for Counter {
///     fn service() -> impl Service {
///         recipe_replica::KeyValue
///     }
///
///     fn draw(_: &mut Entropy) -> Vec<String> {
///         vec!["INCR".into(), "visits".into()]
///     }
///
///     fn expect(&mut self, _: Command, reply: Reply) {
///         self.0 += 1;
///         reply.integer(self.0);
///     }
/// }
///
/// // One seed. `service_conformance::<Raft, Counter>()` runs the whole suite.
/// let raft = recipe_core::ProtocolKind::of::<recipe_raft::Raft>();
/// let service = Some(recipe_sim::ServiceKind::of::<Counter>());
/// assert_eq!(recipe_sim::run_with(raft, 1, |settings| settings.service = service).violation, None);
/// ```
pub trait Specification: Default + 'static {
    /// Makes the service, once for each replica that starts.
    fn service() -> impl Service;

    /// A random command, as its words, of at most 1,000 bytes in all. No word that contains "secret"
    /// may ever reach a host in clear.
    fn draw(random: &mut Entropy) -> Vec<String>;

    /// A model of the service, if you have one: answers a command as it should be answered after all
    /// the writes so far. Each write comes once, in order. A read may come often, and must change
    /// nothing. A command that is left unanswered is held to the service's own reply.
    fn expect(&mut self, _command: Command<'_>, _reply: Reply<'_>) {}
}

pub(crate) type Model = Box<dyn FnMut(Command<'_>, Reply<'_>)>;

/// A [`Specification`], as a value.
#[derive(Clone, Copy, Debug)]
pub struct ServiceKind {
    pub(crate) make: fn() -> Box<dyn Service>,
    pub(crate) draw: fn(&mut Entropy) -> Vec<String>,
    pub(crate) model: fn() -> Model,
}

impl ServiceKind {
    /// The specification `S`.
    pub fn of<S: Specification>() -> Self {
        ServiceKind {
            make: || Box::new(S::service()),
            draw: S::draw,
            model: || {
                let mut model = S::default();
                Box::new(move |command, reply| model.expect(command, reply))
            },
        }
    }
}
