//! The Gramine manifest, without Gramine.

use std::fs;

use recipe_attestation::Tee;
use recipe_bench::local::BasePort;
use toml::{Table, Value};

use crate::process::{Process, run};
use crate::site::Site;

const TEMPLATE: &str = include_str!("../../deploy/gramine/recipe.manifest.template");

fn render(template: &str) -> Table {
    let text = template.replace("{{ gramine.runtimedir() }}", "/runtime");
    assert!(!text.contains("{{") && !text.contains("{%"), "the template has an unknown input");
    text.parse().unwrap()
}

fn strings(list: &Value) -> Vec<&str> {
    list.as_array().unwrap().iter().map(|it| it.as_str().unwrap()).collect()
}

/// Each way in which a manifest leaves more to the host than a replica can bear.
fn weaknesses(template: &str) -> Vec<String> {
    let manifest = render(template);
    let (loader, sgx) = (&manifest["loader"], &manifest["sgx"]);
    let mut found = Vec::new();
    let mut require = |holds: bool, what: &str| found.extend((!holds).then(|| what.to_owned()));
    require(!manifest.to_string().contains("insecure__"), "an insecure option");
    require(!manifest.to_string().contains("_src_file"), "arguments or variables from a file");
    require(sgx["debug"].as_bool() == Some(false), "debug mode");
    require(sgx["file_check_policy"].as_str() == Some("strict"), "unlisted files");
    for (name, value) in loader["env"].as_table().unwrap() {
        let is_harmless =
            ["RECIPE_SEAT", "RECIPE_COLLATERAL_FROM", "RECIPE_MAX_STORE"].contains(&name.as_str());
        require(is_harmless || value.get("passthrough").is_none(), name);
    }
    for uri in strings(&sgx["allowed_files"]) {
        require(["file:/var/lib/recipe/", "dev:/dev/shm/"].contains(&uri), uri);
    }
    found
}

#[test]
fn the_host_chooses_nothing_that_matters() {
    assert_eq!(weaknesses(TEMPLATE), [""; 0]);
    for (sound, unsound) in [
        ("sgx.debug = false", "sgx.debug = true"),
        ("\"strict\"", "\"allow_all_but_log\""),
        ("env.RECIPE_SEAT", "env.RECIPE_TEE_DIR"),
        ("sys.disallow_subprocesses", "loader.insecure__use_host_env"),
        ("sys.stack.size", "loader.env_src_file"),
        ("\"file:/var/lib/recipe/\"", "\"file:/\""),
    ] {
        assert_eq!(weaknesses(&TEMPLATE.replace(sound, unsound)).len(), 1, "{unsound}");
    }
}

#[test]
fn its_arguments_run_a_node_whose_values_lie_in_the_shared_mount() {
    let (manifest, site) = (render(TEMPLATE), Site::new(Tee::Sgx));
    let mut mounts = manifest["fs"]["mounts"].as_array().unwrap().iter();
    let shared = mounts.find(|mount| mount.get("type") == Some(&"untrusted_shm".into())).unwrap();
    let script = strings(&manifest["loader"]["argv"]).join(" ").replace("/var/lib/recipe", "prod");
    let script = script.replace(shared["path"].as_str().unwrap(), "shared");
    let node = || {
        let mut node = site.shell("host", &script);
        node.env("RECIPE_SEAT", "1").env("RECIPE_TEE_DIR", site.device(1));
        node
    };
    let ports = BasePort::reserve(1).unwrap();
    let init = "recipe init prod --nodes 1 --platform sgx --measurement $MEASUREMENT --base-port";
    run(&mut site.shell("host", &format!("{init} {}", ports.number))).succeeds();
    run(&mut node()).fails_with("cannot make an arena in shared");

    let shared = site.home("host/shared");
    let node = Process::spawn(&mut node());
    run(&mut site.shell("host", "recipe start prod\nrecipe set key value --cluster prod"))
        .succeeds();
    let maps = fs::read_to_string(format!("/proc/{}/maps", node.id())).unwrap();
    assert!(maps.contains("/host/shared/"), "{maps}");
    assert_eq!(fs::read_dir(shared).unwrap().count(), 0, "the arena would outlast the node");
}
