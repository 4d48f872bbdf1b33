"""The catalogue's posteriors, written again in Stan and in PyMC. One prior's scale is times `wider`."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import stanli

from gradnoise.datasets.posteriors import EIGHT_SCHOOLS, FILES
from gradnoise.estimators import from_pymc, from_stan

SOURCES = {
    "eight-schools-non-centred": None,
    "ark": "arK",
    "garch": "garch",
    "gp-poisson": "gp_pois_regr",
    "gaussian-mixture": "low_dim_gauss_mix",
    "earnings": "earnings",
}
CHANGED = {
    "eight-schools-non-centred": "tau",
    "ark": "alpha",
    "gp-poisson": "alpha",
    "gaussian-mixture": "sigma",
}
STAN = {
    "eight-schools-non-centred": """
        data { real wider; vector[8] y, sigma; }
        parameters { vector[8] eta; real mu; real<lower=0> tau; }
        transformed parameters { vector[8] theta = mu + tau * eta; }
        model { mu ~ normal(0, 5); tau ~ cauchy(0, 5 * wider); eta ~ std_normal(); y ~ normal(theta, sigma); }
    """,
    "ark": """
        data { real wider; vector[200] y; }
        parameters { real alpha; vector[5] beta; real<lower=0> sigma; }
        model {
          vector[195] mean_y = rep_vector(alpha, 195);
          for (lag in 1:5) mean_y += beta[lag] * y[(6 - lag):(200 - lag)];
          alpha ~ normal(0, 10 * wider); beta ~ normal(0, 10); sigma ~ cauchy(0, 2.5);
          y[6:200] ~ normal(mean_y, sigma);
        }
    """,
    "garch": """
        data { vector[200] y; real sigma1; }
        parameters {
          real mu; real<lower=0> alpha0; real<lower=0, upper=1> alpha1; real<lower=0, upper=1 - alpha1> beta1;
        }
        model {
          vector[200] v;
          v[1] = square(sigma1);
          for (t in 2:200) v[t] = alpha0 + alpha1 * square(y[t - 1] - mu) + beta1 * v[t - 1];
          y ~ normal(mu, sqrt(v));
        }
    """,
    "gp-poisson": """
        data { real wider; array[11] real x; array[11] int k; }
        parameters { real<lower=0> rho, alpha; vector[11] f_tilde; }
        transformed parameters {
          vector[11] f = cholesky_decompose(add_diag(gp_exp_quad_cov(x, alpha, rho), 1e-10)) * f_tilde;
        }
        model {
          rho ~ gamma(25, 4); alpha ~ normal(0, 2 * wider); f_tilde ~ std_normal(); k ~ poisson_log(f);
        }
    """,
    "gaussian-mixture": """
        data { real wider; vector[1000] y; }
        parameters { ordered[2] mu; vector<lower=0>[2] sigma; real<lower=0, upper=1> theta; }
        model {
          mu ~ normal(0, 2); sigma ~ normal(0, 2 * wider); theta ~ beta(5, 5);
          for (x in y)
            target += log_mix(theta, normal_lpdf(x | mu[1], sigma[1]), normal_lpdf(x | mu[2], sigma[2]));
        }
    """,
    "earnings": """
        data { vector[1192] earn, height; }
        parameters { vector[2] beta; real<lower=0> sigma; }
        model { earn ~ normal(beta[1] + beta[2] * height, sigma); }
    """,
}


def data_of(name):
    return dict(EIGHT_SCHOOLS) if SOURCES[name] is None else FILES[SOURCES[name]].load_data()


def in_stan(name, wider=1.0):
    data = {key: np.asarray(x, int if key == "k" else float) for key, x in data_of(name).items()}
    return from_stan(stanli.bridgestan_model(stan_code=STAN[name], data=data | {"wider": wider}), name="Stan")


def in_pymc(name):
    with pm.Model() as model:
        PYMC[name](data_of(name))
    return from_pymc(model, name="PyMC")


def eight_schools(data):
    mu, tau, eta = pm.Normal("mu", 0, 5), pm.HalfCauchy("tau", 5), pm.Normal("eta", shape=8)
    pm.Normal("y", pm.Deterministic("theta", mu + tau * eta), data["sigma"], observed=data["y"])


def autoregression(data):
    y = data["y"]
    lags = np.stack([y[5 - lag : -lag] for lag in range(1, 6)], 1)
    mean = pm.Normal("alpha", 0, 10) + lags @ pm.Normal("beta", 0, 10, shape=5)
    pm.Normal("y", mean, pm.HalfCauchy("sigma", 2.5), observed=y[5:])


def garch(data):
    mu, alpha0, alpha1 = pm.Flat("mu"), pm.HalfFlat("alpha0"), pm.Uniform("alpha1")
    beta1, first = pm.Uniform("beta1", 0, 1 - alpha1), pt.constant(data["sigma1"] ** 2, dtype="float64")
    pm.Potential("flat on the triangle", pt.log1p(-alpha1))
    shocks = alpha0 + alpha1 * (data["y"][:-1] - mu) ** 2
    later = pytensor.scan(lambda x, v, b: x + b * v, [shocks], [first], [beta1], return_updates=False)
    pm.Normal("y", mu, pt.sqrt(pt.concatenate([first[None], later])), observed=data["y"])


def gaussian_process(data):
    rho, alpha, x = pm.Gamma("rho", 25, 4), pm.HalfNormal("alpha", 2), data["x"].astype(float)
    covariance = alpha**2 * pt.exp(-((x[:, None] - x) ** 2) / (2 * rho**2)) + 1e-10 * np.eye(11)
    f = pm.Deterministic("f", pt.linalg.cholesky(covariance) @ pm.Normal("f_tilde", shape=11))
    pm.Poisson("k", pt.exp(f), observed=data["k"])


def mixture(data):
    mu = pm.Normal("mu", 0, 2, shape=2, transform=pm.distributions.transforms.ordered, initval=[-1, 1])
    sigma, theta = pm.HalfNormal("sigma", 2, shape=2), pm.Beta("theta", 5, 5)
    pm.NormalMixture("y", pt.stack([theta, 1 - theta]), mu, sigma, observed=data["y"])


def earnings(data):
    beta = pm.Flat("beta", shape=2)
    pm.Normal("earn", beta[0] + beta[1] * data["height"], pm.HalfFlat("sigma"), observed=data["earn"])


PYMC = dict(
    zip(SOURCES, (eight_schools, autoregression, garch, gaussian_process, mixture, earnings), strict=True)
)
