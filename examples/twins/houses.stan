data {
  int J, N;
  array[N] int<lower=1, upper=J> county;
  vector[N] x, reading;
}
parameters {
  vector[J] alpha;
  real beta, mu;
  real<lower=0> tau, sigma;
}
model {
  mu ~ normal(0, 5);
  tau ~ normal(0, 1);
  beta ~ normal(0, 5);
  sigma ~ normal(0, 1);
  alpha ~ normal(mu, tau);
  reading ~ normal(alpha[county] + beta * x, sigma);
}
