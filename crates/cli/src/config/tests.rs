use super::*;

fn sample() -> Config {
    let seat =
        |id| SeatConfig { id, host: Host::loopback(), ports: Ports::from_base(7400, id).unwrap() };
    Config {
        owner: Some("cd".repeat(32).parse().unwrap()),
        policy: Some(Policy {
            measurements: ["0a0b", "ff"].map(|text| text.parse().unwrap()).into(),
            minimum_tcb: [("qe_svn".into(), 8)].into(),
            accepted_advisories: ["INTEL-SA-00615".into()].into(),
            date_floor: 1_800_000_000,
            dangerous_allow_debug: true,
            dangerous_root: Some([0xab; 32]),
        }),
        trusted_clock: true,
        cluster: "00ff".into(),
        protocol: "raft".into(),
        platform: "software".into(),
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
    ] {
        let line = 1 + text.lines().position(|line| line.contains(right)).unwrap();
        let error = parse(text.replacen(right, wrong, 1)).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
        assert!(error.contains(&format!("line {line}:")), "{error}");
    }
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
