//! Takes IDs from running nodes, in a program that is not async.
//!
//! `cargo run --example client -- http://localhost:8080 http://localhost:8081`

use idmint::client::Client;

fn main() -> idmint::Result<()> {
    let client = Client::builder(std::env::args().skip(1)).build()?;
    let mut orders = client.handle("order");
    for _ in 0..3 {
        println!("order {}", orders.next_blocking()?);
    }
    Ok(())
}
