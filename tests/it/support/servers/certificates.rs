//! Certificates for servers on loopback.

use std::path::{Path, PathBuf};

/// A new authority, and a certificate from it for 127.0.0.1.
pub struct Certificates {
    pub authority: PathBuf,
    pub certificate: PathBuf,
    pub key: PathBuf,
}

impl Certificates {
    pub fn new(folder: &Path) -> Self {
        use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
        let mut root = CertificateParams::default();
        root.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        root.distinguished_name
            .push(DnType::CommonName, "test authority");
        let root = CertifiedIssuer::self_signed(root, KeyPair::generate().unwrap()).unwrap();
        let (leaf, key) = (
            CertificateParams::new(["127.0.0.1".into()]),
            KeyPair::generate().unwrap(),
        );
        let write = |name: &str, pem: String| {
            std::fs::write(folder.join(name), pem).unwrap();
            folder.join(name)
        };
        Self {
            authority: write("authority.pem", root.pem()),
            certificate: write(
                "server.pem",
                leaf.unwrap().signed_by(&key, &root).unwrap().pem(),
            ),
            key: write("server.pem.key", key.serialize_pem()),
        }
    }
}
