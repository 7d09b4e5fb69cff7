//! The two ends. Each takes turns as a host does, and verifies and seals every message.

use std::error::Error;
use std::future::poll_fn;
use std::io::{self, BufRead, BufReader};
use std::process::{self, Child, Command, Stdio};
use std::task::{Context, Poll};
use std::time::{Duration, Instant};
use std::{env, thread};

use recipe_core::shield::{Channel, Delivery, Receiver, Sender, Verified};
use recipe_core::transport::{Route, Transport};
use recipe_core::{Entropy, Seat};
use tokio::task::coop::unconstrained;
use tokio::time::timeout;

use crate::ways::Way;

const ECHO: &str = "--echo=";
const PATIENCE: Duration = Duration::from_secs(30);

pub type Outcome<T> = Result<T, Box<dyn Error>>;

struct Party {
    transport: Box<dyn Transport>,
    sender: Sender,
    receiver: Receiver,
    arrived: Vec<(Route, Verified)>,
}

impl Party {
    fn new(transport: Box<dyn Transport>, me: u8, other: u8) -> Self {
        // Both processes make the same keys, in place of a handshake.
        let open = |from: u8, to| {
            let channel = Channel { link: 1, from, to, lane: 0 };
            Sender::new(channel, &mut Entropy::dangerous_from_seed(from.into()))
        };
        let receiver = Receiver::new(open(other, me).1, Delivery::Latest);
        Party { transport, sender: open(me, other).0, receiver, arrived: Vec::new() }
    }

    fn receive(&mut self, cx: &mut Context<'_>) {
        let mut deliver = |route, frame: &[u8]| {
            let payload = self.receiver.verify(frame).expect("it is genuine and in order");
            self.arrived.extend(payload.map(|payload| (route, payload)));
        };
        if self.transport.poll_receive(cx, &mut deliver).is_ready() {
            cx.waker().wake_by_ref();
        }
    }
}

/// Each end has a core of its own, as on two hosts. Left alone, the kernel may give them the same.
pub fn keep_to_core(place: usize) {
    if let Some(&core) = core_affinity::get_core_ids().unwrap_or_default().get(place) {
        core_affinity::set_for_current(core);
    }
}

/// The work of the second process, which ends when its stdin closes.
pub fn echo_if_asked() -> Option<impl Future<Output = Outcome<()>>> {
    let name = env::args().find_map(|argument| Some(argument.strip_prefix(ECHO)?.to_owned()))?;
    let way = Way::ALL.iter().find(|way| way.name() == name)?;
    Some(async {
        let (transport, number) = way.wait()?;
        println!("{number}");
        keep_to_core(1);
        thread::spawn(|| {
            let _ = io::copy(&mut io::stdin(), &mut io::sink());
            process::exit(0);
        });
        let mut party = Party::new(transport, 2, 1);
        let turns = poll_fn(|cx| {
            party.receive(cx);
            for (route, payload) in party.arrived.drain(..) {
                party.transport.send(route, &party.sender.shield(&payload));
            }
            party.transport.flush();
            Poll::Pending
        });
        unconstrained(turns).await
    })
}

/// The end that measures.
pub struct Driver {
    party: Party,
    route: Route,
    _echo: Child,
}

impl Driver {
    pub async fn start(way: Way) -> Outcome<Self> {
        let mut command = Command::new(env::current_exe()?);
        command.arg(format!("{ECHO}{}", way.name())).stdin(Stdio::piped()).stdout(Stdio::piped());
        let (mut echo, mut line) = (command.spawn()?, String::new());
        BufReader::new(echo.stdout.take().ok_or("no stdout")?).read_line(&mut line)?;
        let seat = Seat::try_from(2)?;
        let party = Party::new(way.dial(seat, line.trim().parse()?)?, 1, 2);
        let mut driver = Driver { party, route: Route::Seat(seat), _echo: echo };

        // Messages are lost until the link is up. These are empty, and their late echoes ignored.
        let start = Instant::now();
        while timeout(Duration::from_millis(200), driver.exchange(0, 1, Duration::ZERO))
            .await
            .is_err()
        {
            if start.elapsed() > PATIENCE {
                return Err(format!("no echo over {}", way.name()).into());
            }
        }
        Ok(driver)
    }

    /// Keeps so many messages on their way for `period`, waits for the last, and counts the echoes.
    pub async fn exchange(
        &mut self,
        size: usize,
        in_flight: usize,
        period: Duration,
    ) -> Outcome<usize> {
        let (party, message, start) = (&mut self.party, vec![b'm'; size], Instant::now());
        let (mut sent, mut echoes) = (0, 0);
        let turns = poll_fn(|cx| {
            party.receive(cx);
            echoes += party.arrived.drain(..).filter(|(_, echo)| **echo == message).count();
            if sent < echoes + in_flight && (sent == 0 || start.elapsed() < period) {
                for _ in sent..echoes + in_flight {
                    party.transport.send(self.route, &party.sender.shield(&message));
                }
                sent = echoes + in_flight;
            }
            party.transport.flush();
            if echoes >= sent { Poll::Ready(echoes) } else { Poll::Pending }
        });
        Ok(timeout(PATIENCE, unconstrained(turns)).await.map_err(|_| "a message was lost")?)
    }
}
