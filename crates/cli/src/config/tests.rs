use recipe_core::Entropy;
use recipe_replica::Charter;
use recipe_replica::owner::Founding;

use super::*;

fn build(byte: &str) -> String {
    byte.repeat(32)
}

fn sample() -> Config {
    let seat =
        |id| SeatConfig { id, host: Host::loopback(), ports: Ports::from_base(7400, id).unwrap() };
    Config {
        owner: Some("cd".repeat(32).parse().unwrap()),
        policy: Some(Policy {
            measurements: ["0a", "ff"].map(|byte| build(byte).parse().unwrap()).into(),
            minimum_tcb: [("qe_svn".into(), 8)].into(),
            accepted_advisories: ["INTEL-SA-00615".into()].into(),
            date_floor: 1_800_000_000,
            dangerous_allow_debug: true,
            dangerous_root: Some([0xab; 32]),
        }),
        trusted_clock: true,
        cluster: "00ff".repeat(8),
        protocol: "raft".into(),
        platform: "sgx".into(),
        durability: Durability::Disk,
        charter_version: 1,
        seats: Seat::all(3).map(seat).collect(),
        transport: TransportConfig::default(),
    }
}

fn parse(text: String) -> Result<Config> {
    ConfigFile::parse("cluster.toml".as_ref(), text).map(|file| Config::clone(&file))
}

#[test]
fn it_reads_the_file_as_editors_save_it() {
    let text = sample().to_toml();
    let mut tables: Vec<_> = text.split("[[seat]]").collect();
    tables.swap(1, 3);
    for variant in [
        text.clone(),
        text.replace('\n', "\r\n"),
        format!("\u{feff}{text}"),
        text.replace(" = ", "\t=").replace('\n', " # café\n"),
        tables.join("[[seat]]"),
        text.replace("protocol = \"raft\"\n", "").replace("owner =", "protocol = 'raft'\nowner ="),
        text.replace("00ff", "00FF").replace("0a0a", "0A0A").trim_end().into(),
    ] {
        assert_eq!(parse(variant).unwrap(), sample());
    }
}

#[test]
fn a_mistake_is_named_with_its_line() {
    let text = sample().to_toml();
    for (right, wrong, expected) in [
        ("protocol =", "protocl =", "unknown field `protocl`"),
        ("date_floor =", "datefloor =", "unknown field `datefloor`"),
        ("peer_port = 7502", "peer_prot = 7502", "unknown field `peer_prot`"),
        ("= 7502", "= 75020", "75020 is not a port"),
        ("= 7502", "= 0", "0 is not a port"),
        ("= 7502", "= \"7502\"", "\"7502\" is not a port"),
        ("= 7502", "= 7401", "port 7401 is used twice"),
        ("id = 2", "id = 1", "id 1 does not fit"),
        ("id = 3", "id = 16", "id 16 does not fit"),
        ("127.0.0.1", "127.0.0.1:7401", "without a port"),
        ("127.0.0.1", "127.0.0.256", "is not a host"),
        ("127.0.0.1", "0.0.0.0", "names no machine"),
        ("\"disk\"", "\"tape\"", "expected `disk` or `memory`"),
        ("\"raft\"", "raft", "quoted"),
        ("\"sgx\"", "\"SGX \"", "there is no platform"),
        ("00ff", "00f", "32 hexadecimal digits"),
        ("cdcd", "cd", "64 hexadecimal digits"),
        ("[policy]", "[polcy]", "unknown field `polcy`"),
        ("ffff", "fffg", "a measurement is hexadecimal"),
        ("ffff", "ff", "not 62"),
        ("qe_svn", "qe_snv", "no TCB part \"qe_snv\""),
        ("abab", "ab", "not a SHA-256"),
    ] {
        let line = 1 + text.lines().position(|line| line.contains(right)).unwrap();
        let error = parse(text.replacen(right, wrong, 1)).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
        assert!(error.contains(&format!("line {line}:")), "{error}");
    }
}

fn charter(seats: usize, policy: Policy) -> Charter {
    let (protocol, service, platform, policy) = ("raft", "key-value", "sgx", Some(policy));
    let founding = Founding { protocol, service, platform, seats, policy, ..Founding::default() };
    let founded = founding.found(&mut Entropy::from_system()).unwrap();
    Charter { version: 2, owner: sample().owner.unwrap(), ..founded.charter.charter().clone() }
}

fn revised(text: &str, revision: &Revision) -> String {
    revision.revise(&ConfigFile::parse("cluster.toml".as_ref(), text.into()).unwrap()).unwrap()
}

#[test]
fn a_revision_changes_its_values_and_nothing_that_people_wrote() {
    let file = |builds: &str, least, last_seat: &str| {
        let Config { cluster, owner, .. } = sample();
        let owner = owner.unwrap();
        format!(
            "# Zoë's cluster\nplatform='sgx'\ncharter_version = 1 # not by hand\n\
             cluster = '{cluster}'\nowner = \"{owner}\"\nprotocol = 'raft'\n\n\
             # In the cellar\n[[seat]]\nhost = 'a'  # rack 2\nid = 1\n\
             client_port = 1\npeer_port = 2\nmetrics_port = 3\n{last_seat}\n\
             [policy]\nmeasurements = [ # builds{builds}\n] # signed\n\
             accepted_advisories = ['INTEL-SA-00615'] # see the audit\ndate_floor = 0\n\
             dangerous_allow_debug = false # never\n\n\
             [policy.minimum_tcb]\nqe_svn = {least} # since May\n# The end\n"
        )
    };
    let [old, kept, new] = ["0a", "ff", "11"].map(build);
    let kept_lines = format!("\n  # Audited\n  \"{kept}\", # 1.1");
    let before = file(&format!("\n  # Retire this\n  \"{old}\", # 1.0{kept_lines}"), 8, "");
    let seat = "\n[[seat]]\nid = 2\nhost = \"127.0.0.1\"\n\
                client_port = 7402\npeer_port = 7502\nmetrics_port = 7602\n";
    let after = file(&format!("{kept_lines}\n  \"{new}\","), 9, seat);

    let policy = Policy {
        measurements: [kept, new].map(|text| text.parse().unwrap()).into(),
        minimum_tcb: [("qe_svn".into(), 9)].into(),
        accepted_advisories: ["INTEL-SA-00615".into()].into(),
        ..Policy::default()
    };
    let (charter, placed) = (&charter(3, policy), &sample().seats[1..2]);
    let revision = Revision { charter, placed, dropped: Seats::default() };
    for save in [
        |text: &str| text.to_owned(),
        |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n")),
    ] {
        assert_eq!(revised(&save(&before), &revision), save(&after));
    }
}

#[test]
fn a_revision_takes_tables_that_are_written_inline() {
    let mut config = sample();
    let text = config.to_toml();
    let seat = |id| {
        format!(
            "{{ id = {id}, host = '127.0.0.1', client_port = 740{id}, peer_port = 750{id}, metrics_port = 760{id} }}"
        )
    };
    let text = format!(
        "{}policy = {{ measurements = ['{}'] }}\n# All in one rack\nseat = [{}, {}]\n",
        &text[..text.find("# Signed too").unwrap()],
        build("11"),
        seat(1),
        seat(2),
    );
    let charter = &charter(3, config.policy.clone().unwrap());
    let text = revised(
        &text,
        &Revision { charter, placed: &config.seats[2..], dropped: Seats::default() },
    );
    assert!(text.contains("# All in one rack\n[[seat]]\nid = 1\n"), "{text}");
    config.charter_version = 2;
    assert_eq!(parse(text).unwrap(), config);
}

#[test]
fn a_policy_that_protects_nothing_has_a_caveat() {
    let caveat = |dangerous_allow_debug, dangerous_root| {
        let policy = Some(Policy { dangerous_allow_debug, dangerous_root, ..Policy::default() });
        Config { policy, ..sample() }.platform_caveat()
    };
    assert_eq!(caveat(false, None), None);
    assert!(caveat(true, None).unwrap().contains("debug mode"));
    assert!(caveat(false, Some([0; 32])).unwrap().contains("another root"));
}

#[test]
fn only_a_seat_on_loopback_listens_on_loopback() {
    for (host, listens_on) in [
        ("127.0.0.1", "127.0.0.1"),
        ("LocalHost", "127.0.0.1"),
        ("::1", "::1"),
        ("192.0.2.1", "::"),
        ("localhost.example", "::"),
    ] {
        let mut seat = sample().seats.remove(0);
        seat.host = host.parse().unwrap();
        assert_eq!(seat.listen_address().to_string(), listens_on);
        assert!(seat.server_names().contains(&seat.host.to_string()));
    }
}

#[test]
fn only_an_address_that_can_be_bound_is_this_machine() {
    let is_this_machine = |host: &str| host.parse::<super::Host>().unwrap().is_this_machine();
    assert!(is_this_machine("127.0.0.1") && is_this_machine("localhost"));
    // Reserved for documentation. Trying to bind it sends nothing.
    assert!(!is_this_machine("192.0.2.1"));
}

#[test]
fn a_host_may_end_in_a_dot_or_stand_in_brackets() {
    for (written, dialled, certified) in [
        ("A.example.", "a.example.:7401", "a.example"),
        ("localhost.", "localhost:7401", "localhost"),
        ("[::1]", "[::1]:7401", "::1"),
        ("[2001:DB8::1]", "[2001:db8::1]:7401", "2001:db8::1"),
    ] {
        let mut seat = sample().seats.remove(0);
        seat.host = written.parse().unwrap();
        assert_eq!(seat.client_address(), dialled);
        assert!(seat.server_names().contains(&certified.into()), "{written}");
    }
    for bad in [".", "a..", "192.0.2.1.", "[192.0.2.1]", "[a]", "[::]", "[::1", "[::1]:7401"] {
        assert!(bad.parse::<Host>().is_err(), "{bad}");
    }
}
