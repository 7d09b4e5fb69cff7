//! Nodes that are run, named and probed as `deploy/kubernetes` says, without Kubernetes.

use recipe_attestation::Tee;

use crate::endpoint::wait_for_http;
use crate::guide;
use crate::network::{SEATS, isolated};
use crate::process::{Process, run};
use crate::site::Site;

const STATEFUL_SET: &str = include_str!("../../deploy/kubernetes/statefulset.yaml");
const SERVICE: &str = include_str!("../../deploy/kubernetes/service.yaml");
const OUTSIDE: &str = include_str!("../../deploy/kubernetes/outside.yaml");

/// The word that follows these pieces of the StatefulSet.
fn word_after(pieces: &[&str]) -> &'static str {
    let rest = pieces.iter().fold(STATEFUL_SET, |rest, piece| rest.split_once(piece).unwrap().1);
    rest.split([' ', ',', '\n']).next().unwrap()
}

fn port(name: &str) -> u16 {
    word_after(&[&format!("name: {name}, containerPort: ")]).parse().unwrap()
}

#[test]
fn nothing_that_a_first_start_needs_waits_for_readiness() {
    assert_eq!(word_after(&["podManagementPolicy: "]), "Parallel");
    for service in OUTSIDE.split("---").skip(1).chain([SERVICE]) {
        assert!(service.contains("publishNotReadyAddresses: true"), "{service}");
        for name in ["client", "peer", "metrics"] {
            assert!(service.contains(&format!("name: {name}, port: {} ", port(name))), "{service}");
        }
    }
}

#[test]
#[ignore = "needs root and ip"]
fn pods_are_alive_at_once_and_ready_when_admitted() {
    isolated("kubernetes::pods_are_alive_at_once_and_ready_when_admitted", |network| {
        let site = Site::new(Tee::Tdx);
        let [init] = guide::blocks("the owner's machine, for Kubernetes");
        run(&mut site.shell("owner", init)).succeeds();

        let [set, service, namespace] =
            ["name: ", "serviceName: ", "namespace: "].map(|key| word_after(&[key]));
        let names = SEATS.map(|it| format!("{set}-{it}.{service}.{namespace}.svc.cluster.local"));
        network.publish(&names);
        let arguments = STATEFUL_SET.lines().find_map(|it| it.trim().strip_prefix("args: "));
        let arguments: Vec<String> = serde_json::from_str(arguments.unwrap()).unwrap();
        let volume = word_after(&["name: seat, mountPath: "]);
        let _pods = SEATS.map(|seat| {
            let script = format!(
                "cp -R ../owner/prod/cluster.toml ../owner/prod/node-{seat} .\nrecipe {}",
                arguments.join(" ").replace(volume, ".")
            );
            let mut pod = site.shell_through(network.on(seat), &format!("pod-{seat}"), &script);
            pod.env(word_after(&["env:", "name: "]), seat.to_string());
            Process::spawn(pod.env("RECIPE_TEE_DIR", site.device(seat)))
        });

        let probe = |kind: &str, status| {
            let (path, role) = (word_after(&[kind, "path: "]), word_after(&[kind, "port: "]));
            names.iter().for_each(|name| drop(wait_for_http(name, port(role), path, status)));
        };
        probe("startupProbe", 200);
        probe("livenessProbe", 200);
        probe("readinessProbe", 503);
        run(&mut site.shell("owner", "recipe start prod")).succeeds();
        probe("readinessProbe", 200);
        let config = std::fs::read_to_string(site.home("owner").join("prod/cluster.toml")).unwrap();
        for role in ["client", "peer"] {
            assert_eq!(config.matches(&format!("{role}_port = {}\n", port(role))).count(), 3);
        }
    });
}
