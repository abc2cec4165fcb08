//! Takes IDs straight from a database, with no server.
//!
//! `cargo run --example embedded -- sqlite://idmint.db`

use idmint::{Config, Mint, TagSpec};

#[tokio::main(flavor = "current_thread")]
async fn main() -> idmint::Result<()> {
    let url = std::env::args().nth(1);
    let mint = Mint::open(Config::new(url.as_deref().unwrap_or("sqlite://idmint.db"))).await?;
    mint.ensure_tag(TagSpec::segment("order")).await?;

    let mut orders = mint.handle("order");
    for _ in 0..3 {
        println!("order {}", orders.next().await?);
    }
    println!("snowflake {}", mint.snowflake().await?);
    mint.close().await
}
