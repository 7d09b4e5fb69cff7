//! Whole clusters through the real SGX, TDX and SEV-SNP verifiers, on evidence that is minted under
//! a test root and served through stand-ins for the kernel's files.

/// Makes a test of each function for each kind of hardware.
macro_rules! for_each_tee {
    ($(#[$attribute:meta])? $function:ident) => {
        mod $function {
            use recipe_attestation::Tee;

            #[test]
            $(#[$attribute])?
            fn sgx() {
                super::$function(Tee::Sgx);
            }

            #[test]
            $(#[$attribute])?
            fn tdx() {
                super::$function(Tee::Tdx);
            }

            #[test]
            $(#[$attribute])?
            fn snp() {
                super::$function(Tee::Snp);
            }
        }
    };
}

mod ageing;
mod client;
mod refusals;
mod upgrade;

use std::ops::{Deref, DerefMut};
use std::process::Command;

use recipe_attestation::Tee;
use recipe_test_vendor::{Device, Guest, Service, Vendor};

use crate::harness::{Cluster, Finished, SEATS, run};

/// The builds, by their numbers at the vendor.
const OLD: u8 = 1;
const NEW: u8 = 2;

struct Attested {
    // First, so that the nodes end before their devices.
    cluster: Cluster,
    vendor: Vendor,
    service: Service,
    devices: [Device; 3],
}

impl Deref for Attested {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.cluster
    }
}

impl DerefMut for Attested {
    fn deref_mut(&mut self) -> &mut Cluster {
        &mut self.cluster
    }
}

impl Attested {
    /// Three machines with the old build, before `init`.
    fn planned(vendor: Vendor) -> Self {
        let devices = SEATS.map(|_| Device::new(&vendor, Guest::of_build(OLD)));
        let (mut cluster, service) = (Cluster::planned(), Service::start(&vendor));
        cluster.environment.push(("RECIPE_COLLATERAL_FROM", service.url().into()));
        Attested { cluster, vendor, service, devices }
    }

    /// `recipe init` for the old build, under the vendors' real roots.
    fn init_command(&self) -> Command {
        let mut command = self.founding_command("init");
        command.args(["--platform", &self.vendor.tee().to_string()]);
        command.args(["--measurement", &self.measurement(OLD)]);
        command
    }

    fn init(&self) {
        run(self.init_command().args(["--dangerous-root", &hex::encode(self.vendor.root())]))
            .succeeds();
    }

    fn serving(tee: Tee) -> Self {
        let mut cluster = Attested::planned(Vendor::new(tee));
        cluster.init();
        cluster.launch_all();
        cluster.start();
        cluster
    }

    fn measurement(&self, build: u8) -> String {
        self.vendor.measurement(build).to_string()
    }

    fn device(&self, seat: u16) -> &Device {
        &self.devices[usize::from(seat) - 1]
    }

    fn node_command(&self, seat: u16) -> Command {
        let mut command = self.cluster.node_command(seat);
        command.env("RECIPE_TEE_DIR", self.device(seat).path());
        command
    }

    fn launch(&mut self, seat: u16) {
        let mut command = self.node_command(seat);
        self.launch_as(seat, &mut command);
    }

    fn launch_all(&mut self) {
        SEATS.into_iter().for_each(|seat| self.launch(seat));
    }

    /// Stops a seat in good order, and boots its machine again as `guest`.
    fn reboot(&mut self, seat: u16, guest: Guest) {
        self.terminate(seat);
        self.device(seat).set_guest(guest);
        self.launch(seat);
    }

    /// `recipe policy VERB DIR ARGUMENTS`
    #[track_caller]
    fn policy(&self, verb: &str, arguments: &[&str]) -> Finished {
        run(self.owner_command("policy", verb).args(arguments))
    }
}
