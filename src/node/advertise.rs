//! Where other nodes reach this one.

use std::net::{IpAddr, Ipv4Addr, SocketAddr, UdpSocket};

use super::Node;
use crate::role::Role;

/// An address that is set aside for documentation, so the way to it is the default route.
const FAR_AWAY: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::new(192, 0, 2, 1)), 9);

impl Node {
    /// Decides where other nodes reach this one, if it is a server.
    pub(super) async fn advertise(&self) {
        let Role::Server(mut address) = self.role else {
            return;
        };
        if self.sequences.url.get().is_some() {
            return;
        }
        let given = self.config.server.advertise.clone();
        if given.is_none() && address.ip().is_unspecified() {
            address.set_ip(self.own_ip(address).await);
        }
        let uses_tls = self.config.server.tls_cert.is_some();
        let scheme = if uses_tls { "https" } else { "http" };
        let url = given.unwrap_or_else(|| format!("{scheme}://{address}"));
        self.sequences.url.get_or_init(|| url);
    }

    /// A wildcard does not say which address others can reach, but the way to a store does.
    async fn own_ip(&self, wildcard: SocketAddr) -> IpAddr {
        let is_usable = |ip: &IpAddr| !ip.is_loopback() && (ip.is_ipv4() || wildcard.is_ipv6());
        for lane in self.lanes.iter() {
            if let Some(ip) = lane
                .location
                .address()
                .await
                .and_then(source_ip)
                .filter(is_usable)
            {
                return ip;
            }
        }
        // The nodes of one file are on one machine.
        if self.lanes.first.location.is_file() {
            return Ipv4Addr::LOCALHOST.into();
        }
        let ip = source_ip(FAR_AWAY).unwrap_or(Ipv4Addr::LOCALHOST.into());
        tracing::warn!(
            %ip,
            "the way to the store does not show this node's address, so this is a guess; if other \
             nodes cannot reach it there, set advertise"
        );
        ip
    }
}

/// The address of this machine from which `peer` would be reached. No packet is sent.
fn source_ip(peer: SocketAddr) -> Option<IpAddr> {
    let any_address = match peer {
        SocketAddr::V4(_) => "0.0.0.0:0",
        SocketAddr::V6(_) => "[::]:0",
    };
    let socket = UdpSocket::bind(any_address).ok()?;
    socket.connect(peer).ok()?;
    Some(socket.local_addr().ok()?.ip())
}
