//! Throughput and p99 against connections, as SVG.

use crate::wrk::Load;

const COLOURS: [&str; 2] = ["#c2410c", "#2563eb"];
const WIDTH: f64 = 340.0;
const HEIGHT: f64 = 200.0;

type Series<'a> = [(&'a str, &'a [Load]); 2];

pub fn draw(connections: &[u32], series: Series<'_>) -> String {
    let loads = || series.iter().flat_map(|(_, loads)| *loads);
    let peak = loads()
        .map(|load| load.per_second / 1e3)
        .fold(0.0, f64::max);
    let top = (peak / 40.0).ceil() * 40.0;
    let throughput = Panel {
        title: "Thousand requests a second",
        ticks: [0.0, 0.25, 0.5, 0.75, 1.0].map(|share| share * top).into(),
        value: |load| load.per_second / 1e3,
        scale: |value| value,
    };
    let latency = Panel {
        title: "p99 latency, ms",
        ticks: vec![0.01, 0.1, 1.0, 10.0, 100.0, 1_000.0],
        value: |load| load.p99_us / 1e3,
        scale: f64::log10,
    };
    let legend = series
        .iter()
        .zip(COLOURS)
        .zip([60, 130])
        .map(|(((name, _), colour), x)| {
            format!("<text x='{x}' y='292' fill='{colour}' font-weight='bold'>{name}</text>\n")
        });
    format!(
        "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 850 305' font-family='sans-serif' \
         font-size='12'>\n<rect width='850' height='305' fill='white'/>\n\
         <g transform='translate(60 36)'>\n{}</g>\n<g transform='translate(480 36)'>\n{}</g>\n{}</svg>\n",
        throughput.draw(connections, series),
        latency.draw(connections, series),
        legend.collect::<String>()
    )
}

struct Panel {
    title: &'static str,
    ticks: Vec<f64>,
    value: fn(&Load) -> f64,
    scale: fn(f64) -> f64,
}

impl Panel {
    fn draw(&self, connections: &[u32], series: Series<'_>) -> String {
        let most = f64::from(connections[connections.len() - 1]);
        let x = |count: u32| f64::from(count).ln() / most.ln() * WIDTH;
        let (low, high) = (
            (self.scale)(self.ticks[0]),
            (self.scale)(self.ticks[self.ticks.len() - 1]),
        );
        let y = |value| HEIGHT * (high - (self.scale)(value)) / (high - low);
        let label = |x: f64, y: f64, anchor, text: &dyn std::fmt::Display| {
            format!("<text x='{x:.0}' y='{y:.0}' text-anchor='{anchor}'>{text}</text>\n")
        };
        let mut svg = label(0.0, -16.0, "start", &self.title);
        svg += &label(WIDTH / 2.0, HEIGHT + 36.0, "middle", &"Connections");
        for &tick in &self.ticks {
            svg += &format!("<path d='M0 {:.0}h{WIDTH}' stroke='#ddd'/>\n", y(tick));
            svg += &label(-8.0, y(tick) + 4.0, "end", &tick);
        }
        for &count in connections {
            svg += &label(x(count), HEIGHT + 18.0, "middle", &count);
        }
        for ((_, loads), colour) in series.iter().zip(COLOURS) {
            let point = |(&count, load)| format!("{:.1},{:.1} ", x(count), y((self.value)(load)));
            let points: String = connections.iter().zip(*loads).map(point).collect();
            svg += &format!(
                "<polyline points='{points}' fill='none' stroke='{colour}' stroke-width='2'/>\n"
            );
        }
        svg
    }
}
