//! Fits a fixed and a per-byte cost to measured times.
//!
//! Timing noise grows with the time, and a sweep spans decades, so the largest sizes would dominate
//! plain least squares. Here each point's error counts relative to the line's value: a gamma
//! regression with an identity link, solved by reweighting.

use statrs::distribution::{ContinuousCDF, StudentsT};

use super::Line;

const REWEIGHTINGS: usize = 25;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Point {
    pub bytes: u64,
    /// Above zero.
    pub time_us: f64,
}

#[derive(Debug, Clone, Copy)]
pub struct Fit {
    pub line: Line,
    /// Half the width of each cost's 95% confidence interval.
    pub margin: Line,
    /// The standard deviation of the residuals, as a share of the fitted time.
    pub scatter: f64,
}

impl Fit {
    /// By what share of the fitted time the point lies above the line.
    pub fn residual(&self, point: Point) -> f64 {
        point.time_us / self.line.time_us(point.bytes) - 1.0
    }
}

pub fn fit(points: &[Point]) -> Result<Fit, String> {
    let sizes: std::collections::BTreeSet<_> = points.iter().map(|point| point.bytes).collect();
    if sizes.len() < 3 {
        return Err(format!("a fit needs at least 3 sizes, and the sweep has {}", sizes.len()));
    }
    let is_positive = |line: Line| points.iter().all(|point| line.time_us(point.bytes) > 0.0);
    let mut solved = solve(points, |point| point.time_us);
    if !is_positive(solved.0) {
        return Err("no line with positive times fits the sweep".into());
    }
    for _ in 0..REWEIGHTINGS {
        let next = solve(points, |point| solved.0.time_us(point.bytes));
        if is_positive(next.0) {
            solved = next;
        }
    }
    let (line, errors) = solved;
    let mut fit = Fit { line, margin: Line::default(), scatter: 0.0 };
    let freedom = (points.len() - 2) as f64;
    fit.scatter = (points.iter().map(|point| fit.residual(*point).powi(2)).sum::<f64>() / freedom).sqrt();
    let reach = fit.scatter * t_quantile(0.975, freedom);
    fit.margin = Line { fixed_us: reach * errors.fixed_us, ns_per_byte: reach * errors.ns_per_byte };
    Ok(fit)
}

/// Weighted least squares, where a point's noise is in proportion to `scale`. The second line holds
/// the costs' standard errors for a noise of 100%.
fn solve(points: &[Point], scale: impl Fn(&Point) -> f64) -> (Line, Line) {
    let sum = |term: &dyn Fn(f64, f64) -> f64| -> f64 {
        points.iter().map(|point| term(point.bytes as f64, point.time_us) / scale(point).powi(2)).sum()
    };
    let weight = sum(&|_, _| 1.0);
    let (mean_x, mean_y) = (sum(&|x, _| x) / weight, sum(&|_, y| y) / weight);
    let spread = sum(&|x, _| (x - mean_x).powi(2));
    let slope = sum(&|x, y| (x - mean_x) * (y - mean_y)) / spread;
    (
        Line { fixed_us: mean_y - slope * mean_x, ns_per_byte: slope * 1e3 },
        Line { fixed_us: (1.0 / weight + mean_x.powi(2) / spread).sqrt(), ns_per_byte: 1e3 / spread.sqrt() },
    )
}

/// Infinite where there are too few degrees of freedom to tell.
pub fn t_quantile(probability: f64, freedom: f64) -> f64 {
    StudentsT::new(0.0, 1.0, freedom).map_or(f64::INFINITY, |t| t.inverse_cdf(probability))
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;

    const TRUTH: Line = Line { fixed_us: 14.0, ns_per_byte: 0.08 };

    /// A standard normal deviate.
    pub fn normal(random: &mut fastrand::Rng) -> f64 {
        statrs::distribution::Normal::standard().inverse_cdf(random.f64().max(1e-12))
    }

    fn sweep(mut factor: impl FnMut(u64) -> f64) -> Vec<Point> {
        (0..=24)
            .map(|power| 1 << power)
            .map(|bytes| Point { bytes, time_us: TRUTH.time_us(bytes) * factor(bytes) })
            .collect()
    }

    #[test]
    fn known_costs_are_recovered_and_the_intervals_cover_them() {
        let mut random = fastrand::Rng::with_seed(6);
        let fits: Vec<_> = (0..1000).map(|_| fit(&sweep(|_| 1.0 + 0.05 * normal(&mut random))).unwrap()).collect();
        let costs: [fn(&Line) -> f64; 2] = [|line| line.fixed_us, |line| line.ns_per_byte];
        for cost in costs {
            let error = |fit: &Fit| cost(&fit.line) - cost(&TRUTH);
            let covered = fits.iter().filter(|fit| error(fit).abs() <= cost(&fit.margin)).count();
            assert!((930..=970).contains(&covered), "{covered}");
            assert!(fits.iter().all(|fit| error(fit).abs() < 0.08 * cost(&TRUTH)));
            assert!(fits.iter().map(error).sum::<f64>().abs() / 1000.0 < 0.002 * cost(&TRUTH));
        }
    }

    #[test]
    fn the_largest_size_does_not_move_the_fixed_cost() {
        let points = sweep(|bytes| if bytes == 1 << 24 { 1.5 } else { 1.0 });
        let fit = fit(&points).unwrap();
        assert!((fit.line.fixed_us / TRUTH.fixed_us - 1.0).abs() < 0.01, "{fit:?}");
        assert!(fit.residual(points[24]) > 0.3);
    }

    #[test]
    fn two_sizes_are_too_few() {
        let points = [1, 1, 2, 2].map(|bytes| Point { bytes, time_us: 1.0 });
        assert!(fit(&points).unwrap_err().contains("the sweep has 2"));
    }
}
