//! Valkey: one process with mutual TLS, and neither replication nor persistence.

use std::{fs, path::Path, process::Command};

use anyhow::Result;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use recipe_client::Credentials;

use crate::{
    Api, Target,
    local::{Role, Yard, find_program, version_of},
    sweep::Deployment,
};

pub(super) fn deploy(parent: &Path) -> Result<Deployment> {
    let program = find_program("valkey-server")?;
    let mut yard = Yard::open(parent, 1)?;
    write_certificates(yard.path(), "127.0.0.1")?;
    let mut command = Command::new(&program);
    command.args(["--bind", "127.0.0.1", "--port", "0", "--tls-port", &yard.port(1).to_string()]);
    command.args(["--save", "", "--tls-ca-cert-file", "ca.pem"]);
    command.args(["--tls-cert-file", "cert.pem", "--tls-key-file", "key.pem"]);
    yard.spawn("valkey-server", Role::Server, &mut command)?;
    yard.wait_to_hear("Ready to accept")?;

    let credentials = Some(Credentials::load(yard.path())?);
    let target = Target { addresses: vec![yard.address(1)], credentials, api: Api::Resp };
    let settings = format!("{}, one process, TLS, no persistence", version_of(&program)?);
    Ok(Deployment::local(target, yard, settings))
}

/// Writes `ca.pem`, `cert.pem` and `key.pem`, for both a server on `host` and its clients.
pub fn write_certificates(directory: &Path, host: &str) -> Result<()> {
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    // OpenSSL takes a certificate with its issuer's name to be self-signed.
    authority.distinguished_name.push(DnType::CommonName, "recipe bench");
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?;
    let key = KeyPair::generate()?;
    let certificate = CertificateParams::new([host.to_owned()])?.signed_by(&key, &authority)?;
    for (name, pem) in [
        ("ca.pem", authority.pem()),
        ("cert.pem", certificate.pem()),
        ("key.pem", key.serialize_pem()),
    ] {
        fs::write(directory.join(name), pem)?;
    }
    Ok(())
}
