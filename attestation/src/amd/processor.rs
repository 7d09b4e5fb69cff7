//! What differs between AMD's processors: roots, the layout of a TCB, and safe versions.

use x509_cert::Certificate;

use crate::certificate::common_name;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Generation {
    Milan,
    Genoa,
    Turin,
}

/// What CPUID says, as a report repeats it.
#[derive(Clone, Copy)]
pub struct Processor {
    pub family: u8,
    pub model: u8,
    pub stepping: u8,
}

/// One security version in a TCB.
pub struct Part {
    name: &'static str,
    /// Its place among the TCB's eight bytes.
    pub byte: usize,
    /// Its extension in a key's certificate.
    pub oid: &'static str,
    /// Its name in a query to AMD's service.
    pub parameter: &'static str,
}

const fn part(name: &'static str, byte: usize, oid: &'static str, parameter: &'static str) -> Part {
    Part { name, byte, oid, parameter }
}

const BOOTLOADER: Part = part("bootloader", 0, "1.3.6.1.4.1.3704.1.3.1", "blSPL");
const TEE: Part = part("tee", 1, "1.3.6.1.4.1.3704.1.3.2", "teeSPL");
const SNP: Part = part("snp", 6, "1.3.6.1.4.1.3704.1.3.3", "snpSPL");
const MICROCODE: Part = part("microcode", 7, "1.3.6.1.4.1.3704.1.3.8", "ucodeSPL");
const TURIN_PARTS: [Part; 5] = [
    part("fmc", 0, "1.3.6.1.4.1.3704.1.3.9", "fmcSPL"),
    Part { byte: 1, ..BOOTLOADER },
    Part { byte: 2, ..TEE },
    Part { byte: 3, ..SNP },
    MICROCODE,
];

/// Chips that number their microcode apart from the rest of their generation: the model and
/// stepping, the part's name, and the version that fixes AMD-SB-3027.
const VARIANTS: [(Generation, (u8, u8), &str, u8); 4] = [
    (Generation::Milan, (0x01, 2), "milan_x_microcode", 0x47),
    (Generation::Genoa, (0x11, 2), "genoa_x_microcode", 0x51),
    (Generation::Genoa, (0xa0, 2), "bergamo_microcode", 0x1b),
    (Generation::Turin, (0x11, 0), "turin_dense_microcode", 0x4e),
];

impl Generation {
    const ALL: [Self; 3] = [Self::Milan, Self::Genoa, Self::Turin];

    pub fn of_root(root: &Certificate) -> Option<Self> {
        let name = common_name(root)?;
        Self::ALL
            .into_iter()
            .find(|generation| name.strip_prefix("ARK-") == Some(generation.name()))
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Milan => "Milan",
            Self::Genoa => "Genoa",
            Self::Turin => "Turin",
        }
    }

    /// The SHA-256 of its ARK's certificate.
    pub fn root_fingerprint(self) -> &'static str {
        match self {
            Self::Milan => "69d063b45344d26a2e94e1f4210de49ef555308287d4c174445c95639a540bcd",
            Self::Genoa => "4c6598d19c18719c5dfd4a7d335f674e5bfe1d8f800cea2cf270c10d103db2f1",
            Self::Turin => "1f084161a44bb6d93778a904877d4819cafa5d05ef4193b2ded9dd9c73dd3f6a",
        }
    }

    pub fn parts(self) -> &'static [Part] {
        match self {
            Self::Milan | Self::Genoa => &[BOOTLOADER, TEE, SNP, MICROCODE],
            Self::Turin => &TURIN_PARTS,
        }
    }

    /// A part's name in a policy, and its default minimum. The name has the generation in it, or
    /// a host could meet a number meant for one chip with another's older firmware.
    pub fn rule(self, part: &Part, processor: Option<Processor>) -> (String, u8) {
        let chip = processor.map(|processor| (processor.model, processor.stepping));
        let variant = VARIANTS.iter().find(|variant| variant.0 == self && Some(variant.1) == chip);
        if let Some(&(_, _, name, minimum)) = variant.filter(|_| part.name == MICROCODE.name) {
            return (name.to_owned(), minimum);
        }
        // The fixes for AMD-SB-3020 and AMD-SB-3027.
        let minimum = match (self, part.name) {
            (Self::Milan | Self::Genoa, "snp") => 0x1b,
            (Self::Turin, "snp") => 0x04,
            (Self::Milan, "microcode") => 0xde,
            (Self::Genoa, "microcode") => 0x56,
            (Self::Turin, "microcode") => 0x51,
            _ => 0,
        };
        (format!("{}_{}", self.name().to_lowercase(), part.name), minimum)
    }
}

impl Processor {
    pub fn generation(self) -> Option<Generation> {
        match (self.family, self.model) {
            (0x19, 0x00..=0x0f) => Some(Generation::Milan),
            (0x19, 0x10..=0x1f | 0xa0..=0xaf) => Some(Generation::Genoa),
            (0x1a, 0x00..=0x1f) => Some(Generation::Turin),
            _ => None,
        }
    }
}

pub fn part_names() -> impl Iterator<Item = String> {
    let names = |of: Generation| of.parts().iter().map(move |part| of.rule(part, None).0);
    Generation::ALL.into_iter().flat_map(names).chain(VARIANTS.map(|variant| variant.2.to_owned()))
}
