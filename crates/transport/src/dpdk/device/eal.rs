//! DPDK's environment (EAL) and its ports.
//!
//! The EAL starts only once in a process, and not every driver can start a port twice. So both keep
//! running, and a port is lent to one transport after another.

use std::ffi::{CString, c_char};
use std::fs;
use std::io::{self, ErrorKind};
use std::sync::{Mutex, MutexGuard, PoisonError};

use recipe_dpdk_sys::*;
use socket2::{Domain, Socket, Type};

use super::log::{self, check};
use super::start::{RECEIVE_SLOTS, Started, start};
use crate::dpdk::{Device, Settings};

static EAL: Mutex<Eal> = Mutex::new(Eal { outcome: None, taken: Vec::new(), ports: Vec::new() });

struct Eal {
    outcome: Option<Result<(), String>>,
    /// Every port that was found for a device, even if it then failed to start.
    taken: Vec<u16>,
    ports: Vec<Loan>,
}

struct Loan {
    device: Device,
    mtu: u16,
    started: Started,
    is_out: bool,
}

fn lock() -> MutexGuard<'static, Eal> {
    EAL.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The port of a device, for the calling thread alone until [`give_back`].
pub fn lend(settings: &Settings) -> io::Result<Started> {
    let (mut eal, device) = (lock(), &settings.device);
    let refusal = |problem| io::Error::other(format!("cannot use DPDK device {device}: {problem}"));
    if !eal.ports.iter().any(|loan| loan.device == *device) {
        let started = eal.add(settings).map_err(refusal)?;
        eal.ports.push(Loan { device: device.clone(), mtu: settings.mtu, started, is_out: false });
    }
    let is_free =
        |loan: &&mut Loan| loan.device == *device && loan.mtu == settings.mtu && !loan.is_out;
    let loan = eal.ports.iter_mut().find(is_free);
    let loan =
        loan.ok_or_else(|| refusal("this process has it open already; name another".into()))?;
    loan.is_out = true;
    // SAFETY: the EAL is running. This gives the thread a cache of buffers, and it can do without.
    unsafe { rte_thread_register() };
    Ok(loan.started)
}

pub fn give_back(id: u16) {
    lock()
        .ports
        .iter_mut()
        .filter(|loan| loan.started.id == id)
        .for_each(|loan| loan.is_out = false);
}

impl Eal {
    fn add(&mut self, settings: &Settings) -> Result<Started, String> {
        let (name, advice) = match &settings.device {
            Device::Card(name) => (
                name.clone(),
                "check the address, and that the card is bound to vfio-pci and its driver installed",
            ),
            Device::Interface(name) => {
                check_raw_sockets()?;
                let number = self.taken.len();
                (
                    format!("net_af_packet{number},iface={name},framecnt={RECEIVE_SLOTS}"),
                    "name an interface that `ip link` lists, and install librte-net-af-packet",
                )
            }
            Device::Virtual(name) => (name.clone(), "check its arguments, and install its driver"),
        };
        let is_first = self.outcome.is_none();
        self.outcome.get_or_insert_with(|| start_eal(settings)).clone()?;
        let advised = |problem: String| format!("{problem}; {advice}");
        // The EAL has tried the card that it was started with.
        if !(is_first && matches!(settings.device, Device::Card(_))) {
            log::take_first();
            let name = CString::new(name).map_err(|error| advised(error.to_string()))?;
            // SAFETY: the EAL is running, and copies the name.
            check(unsafe { rte_dev_probe(name.as_ptr()) }).map_err(advised)?;
        }
        // SAFETY: the EAL is running.
        let exists = |id: &u16| unsafe { rte_eth_find_next(*id) } == *id;
        let id = (0..RTE_MAX_ETHPORTS as u16).filter(exists).find(|id| !self.taken.contains(id));
        let id = id.ok_or_else(|| advised("no driver took it".into()))?;
        self.taken.push(id);
        // SAFETY: the EAL is running, and the port was not taken.
        unsafe { start(id, settings.mtu) }
            .map_err(|problem| format!("{problem}; lower the MTU, or give DPDK more memory"))
    }
}

/// The driver would report this as a missing interface.
fn check_raw_sockets() -> Result<(), String> {
    match Socket::new(Domain::PACKET, Type::RAW, None) {
        Err(error) if error.kind() == ErrorKind::PermissionDenied => {
            Err("it needs CAP_NET_RAW; run as root, or grant that capability".into())
        }
        _ => Ok(()),
    }
}

/// The EAL would print its own line about this, past the log.
fn lacks_huge_pages() -> bool {
    let sizes = fs::read_dir("/sys/kernel/mm/hugepages").into_iter().flatten().flatten();
    let mut counts = sizes.filter_map(|size| fs::read(size.path().join("free_hugepages")).ok());
    counts.all(|count| count.trim_ascii() == b"0")
}

fn start_eal(settings: &Settings) -> Result<(), String> {
    let does_without = settings.eal_arguments.iter().any(|word| word == "--no-huge");
    if matches!(settings.device, Device::Card(_)) && !does_without && lacks_huge_pages() {
        return Err("no huge page is free; reserve some with `sysctl vm.nr_hugepages=128`".into());
    }
    // SAFETY: it only reads.
    let core = format!("--lcores=0@{}", unsafe { sched_getcpu() }.max(0));
    let common = ["recipe", &core, "--no-telemetry", "--file-prefix=recipe", "--log-level=*:error"];
    let (specific, advice) = match &settings.device {
        Device::Card(card) => (
            vec!["--in-memory", "-a", card],
            "reserve huge pages that this user may map, and check the address and any EAL arguments",
        ),
        _ => (vec!["--no-shconf", "--no-pci", "--no-huge", "-m", "128"], "check any EAL arguments"),
    };
    let words =
        common.into_iter().chain(specific).chain(settings.eal_arguments.iter().map(String::as_str));
    let words: Vec<_> =
        words.map(CString::new).collect::<Result<_, _>>().map_err(|error| error.to_string())?;
    let run = || {
        // The EAL may keep pointers into its arguments.
        let arguments: Vec<*mut c_char> = words.into_iter().map(CString::into_raw).collect();
        let count = arguments.len() as i32;
        let arguments = [arguments, vec![std::ptr::null_mut()]].concat().leak();
        log::capture();
        // SAFETY: this is the only call in the process, and the arguments are never freed.
        check(unsafe {
            if rte_eal_init(count, arguments.as_mut_ptr()) < 0 { -recipe_errno().max(1) } else { 0 }
        })
    };
    // The EAL pins its caller to one core, and every thread that we start later would inherit that.
    let thread = std::thread::Builder::new().spawn(run).map_err(|error| error.to_string())?;
    let outcome = thread.join().unwrap_or_else(|_| Err("it panicked".into()));
    outcome.map_err(|problem| format!("DPDK does not start ({problem}); {advice}"))
}
