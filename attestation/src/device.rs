//! The files through which Linux and Gramine hand out quotes.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};

use crate::error::printable;
use crate::{Binding, EvidenceError, MAX_EVIDENCE_BYTES, Tee};

const GRAMINE: &str = "/dev/attestation";
const CONFIGFS: &str = "/sys/kernel/config/tsm/report";
/// The kernel keeps an entry until it is removed. With one name, a crash leaves no litter.
const ENTRY: &str = "recipe";
const ATTEMPTS: usize = 3;

pub struct Device {
    tee: Tee,
    directory: PathBuf,
}

impl Device {
    pub fn open(tee: Tee, directory: Option<&Path>) -> Result<Self, EvidenceError> {
        let entry = || directory.unwrap_or(CONFIGFS.as_ref()).join(ENTRY);
        let (directory, provider, needs) = match tee {
            Tee::Sgx => (
                directory.unwrap_or(GRAMINE.as_ref()).to_owned(),
                "dcap",
                "run under gramine-sgx with sgx.remote_attestation = \"dcap\"",
            ),
            Tee::Tdx => (entry(), "tdx_guest", "run in a TDX guest that may write to configfs-tsm"),
            Tee::Snp => {
                (entry(), "sev_guest", "run in an SEV-SNP guest that may write to configfs-tsm")
            }
        };
        let device = Device { tee, directory };
        let cause = match device.provider() {
            Ok(found) if found == provider => return Ok(device),
            Ok(found) => format!("its provider is {:?}", printable(found)),
            Err(error) => error.to_string(),
        };
        let path = device.directory.display();
        Err(EvidenceError::Unavailable(format!(
            "this machine has no {tee} ({path}: {cause}); {needs}"
        )))
    }

    /// It takes `&mut self` because the files hold one request at a time.
    pub fn quote(&mut self, binding: &Binding) -> Result<Vec<u8>, EvidenceError> {
        let quote = match self.tee {
            Tee::Sgx => self.write("user_report_data", binding).and_then(|()| self.read("quote")),
            Tee::Tdx | Tee::Snp => self.configfs_quote(binding),
        };
        let (tee, path) = (self.tee, self.directory.display());
        let failed = |cause: String| {
            EvidenceError::Unavailable(format!(
                "cannot get a {tee} quote from {path}: {cause}; check the host's quoting service"
            ))
        };
        match quote {
            Ok(quote) if quote.is_empty() => Err(failed("it is empty".to_owned())),
            quote => quote.map_err(|error| failed(error.to_string())),
        }
    }

    fn provider(&self) -> io::Result<String> {
        if self.tee == Tee::Sgx {
            return self.text("attestation_type");
        }
        match fs::create_dir(&self.directory) {
            Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(error),
            _ => self.text("provider"),
        }
    }

    fn configfs_quote(&self, binding: &Binding) -> io::Result<Vec<u8>> {
        // Other processes of ours share the entry, and take turns by this lock.
        let entry = File::open(&self.directory)?;
        entry.lock()?;
        for _ in 0..ATTEMPTS {
            let before = self.generation()?;
            self.write("inblob", binding)?;
            let mut quote = self.read("outblob")?;
            if self.tee == Tee::Snp && !quote.is_empty() {
                quote.extend(self.read("auxblob")?);
            }
            // The kernel counts writes, so any other count means that the quote may not be ours.
            if self.generation()? == before.wrapping_add(1) {
                return Ok(quote);
            }
        }
        Err(io::Error::other("its generation shows that another process keeps writing there"))
    }

    fn generation(&self) -> io::Result<u64> {
        self.text("generation")?.parse().map_err(io::Error::other)
    }

    fn text(&self, name: &str) -> io::Result<String> {
        Ok(String::from_utf8_lossy(&self.read(name)?).trim().to_owned())
    }

    fn read(&self, name: &str) -> io::Result<Vec<u8>> {
        let mut contents = Vec::new();
        let file = File::open(self.directory.join(name))?;
        match file.take(MAX_EVIDENCE_BYTES as u64 + 1).read_to_end(&mut contents)? {
            ..=MAX_EVIDENCE_BYTES => Ok(contents),
            _ => Err(io::Error::other(format!("{name} has over {MAX_EVIDENCE_BYTES} bytes"))),
        }
    }

    /// The value takes effect when the file is closed.
    fn write(&self, name: &str, binding: &Binding) -> io::Result<()> {
        File::options().write(true).open(self.directory.join(name))?.write_all(binding)
    }
}
