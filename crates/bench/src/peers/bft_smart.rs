//! BFT-SMaRt, from the user's own install: four replicas of our key-value service, and our driver.
//!
//! The driver is the library's client, and takes its requests as RESP over loopback. So the
//! workload and the checks are the very ones that the other systems get.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};
use itertools::Itertools;

use crate::{
    Api, Target,
    local::{Missing, Role, Yard, find_program},
    sweep::{Deployment, System},
};

const REPLICAS: u16 = 4;
/// Few clients with large windows are the fastest.
const CLIENTS: u16 = 4;
const DRIVER_PORT: u16 = 201;
const SOURCES: [(&str, &str); 4] = [
    ("Client.java", include_str!("../../java/Client.java")),
    ("Driver.java", include_str!("../../java/Driver.java")),
    ("KeyValueService.java", include_str!("../../java/KeyValueService.java")),
    ("Operation.java", include_str!("../../java/Operation.java")),
];
/// The collector that favours throughput, and a heap that need not grow first.
const JVM_FLAGS: [&str; 2] = ["-XX:+UseParallelGC", "-Xms512m"];
/// These replace the install's own. Flow control is off because it drops requests.
const SETTINGS: [&str; 10] = [
    "system.servers.num=4",
    "system.servers.f=1",
    "system.initial.view=0,1,2,3",
    "system.numrepliers=0",
    "system.optimizations.readonly_requests=true",
    "system.totalordermulticast.log_to_disk=false",
    "system.communication.useSignatures=0",
    "system.communication.useControlFlow=0",
    "system.communication.maxRequestSize=100000000",
    "system.communication.bindaddress=127.0.0.1",
];

/// Four replicas on this machine, from the directory that BFT-SMaRt's `installDist` makes.
/// Without one it is skipped.
pub fn bft_smart(install: Option<&Path>) -> Result<System> {
    let install = install.map(Install::check).transpose()?;
    Ok(System::new("bft-smart", move |parent| {
        let install =
            install.as_ref().ok_or_else(|| Missing("--bft-smart names no install".into()))?;
        let mut yard = install.prepare(parent)?;
        configure(&yard)?;
        let mut logs = Vec::new();
        for replica in 0..REPLICAS {
            let mut command = install.java("KeyValueService", &[replica])?;
            logs.push(yard.spawn(&format!("replica {replica}"), Role::Server, &mut command)?);
        }
        yard.wait_to_hear("Ready to process operations")?;
        let leaders = Box::new(move || Ok(Vec::from_iter(latest_leader(&logs[0]))));
        let settings = format!("{REPLICAS} replicas in memory, {}", SETTINGS.join(" "));
        Ok(Deployment { leaders: Some(leaders), ..install.drive(yard, &settings)? })
    }))
}

/// The running replicas that the install's `config` describes.
pub(super) fn remote(name: String, install: &Path) -> Result<System> {
    let install = Install::check(install)?;
    Ok(System::new(name, move |parent| {
        install.drive(install.prepare(parent)?, "already running, as its config directory says")
    }))
}

struct Install(PathBuf);

impl Install {
    fn check(directory: &Path) -> Result<Self> {
        for part in ["lib", "config/system.config"] {
            ensure!(
                directory.join(part).exists(),
                "{} has no {part}; name the directory under build/install that BFT-SMaRt's installDist makes",
                directory.display()
            );
        }
        Ok(Self(std::path::absolute(directory)?))
    }

    fn class_path(&self) -> String {
        format!("{}/lib/*:.", self.0.display())
    }

    /// The library writes to `config`, so it gets a copy.
    fn prepare(&self, parent: &Path) -> Result<Yard> {
        let mut compile = Command::new(find_program("javac")?);
        let mut yard = Yard::open(parent, REPLICAS)?;
        let mut copy = Command::new("cp");
        yard.run(
            "copying config",
            copy.args(["-RL", "--no-preserve=mode"]).arg(self.0.join("config")).arg("."),
        )?;
        let _ = fs::remove_file(yard.path().join("config/currentView"));
        for (name, source) in SOURCES {
            fs::write(yard.path().join(name), source)?;
            compile.arg(name);
        }
        compile.args(["--release", "25", "-Xlint:all", "-proc:none", "-cp", &self.class_path()]);
        yard.run("javac", &mut compile)
            .context("cannot compile the service; it needs BFT-SMaRt 2.0 and Java 25")?;
        Ok(yard)
    }

    fn java(&self, class: &str, arguments: &[u16]) -> Result<Command> {
        let mut command = Command::new(find_program("java")?);
        command.args(JVM_FLAGS).args(["-cp", &self.class_path()]);
        command.arg("-Djava.security.properties=config/java.security");
        command.arg("-Dlogback.configurationFile=config/logback.xml");
        command.arg(class).args(arguments.iter().map(u16::to_string));
        Ok(command)
    }

    fn drive(&self, mut yard: Yard, settings: &str) -> Result<Deployment> {
        let mut command = self.java("Driver", &[yard.port(DRIVER_PORT), CLIENTS])?;
        let log = yard.spawn("the driver", Role::Driver, &mut command)?;
        yard.wait_for("the driver", |_| {
            fs::read_to_string(&log).is_ok_and(|log| log.contains("listening"))
        })?;
        let target = Target {
            addresses: vec![yard.address(DRIVER_PORT)],
            credentials: None,
            api: Api::Resp,
        };
        let settings =
            format!("{settings}, {CLIENTS} asynchronous clients, java {}", JVM_FLAGS.join(" "));
        Ok(Deployment { warms_slowly: true, ..Deployment::local(target, yard, settings) })
    }
}

fn configure(yard: &Yard) -> Result<()> {
    let file = |name| yard.path().join("config").join(name);
    // Of two lines that set one key, the later counts.
    let shipped = fs::read_to_string(file("system.config"))?;
    fs::write(file("system.config"), format!("{shipped}\n{}\n", SETTINGS.join("\n")))?;
    let host = |id| format!("{id} 127.0.0.1 {} {}\n", yard.port(1 + id), yard.port(101 + id));
    Ok(fs::write(file("hosts.config"), (0..REPLICAS).map(host).join(""))?)
}

/// The service prints each change of leader.
fn latest_leader(log: &Path) -> Option<usize> {
    let log = fs::read_to_string(log).ok()?;
    log.lines().rev().find_map(|line| line.strip_prefix("leader ")?.parse().ok())
}
