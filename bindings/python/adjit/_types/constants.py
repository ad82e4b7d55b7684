"""Constants. In a kernel the floats are literals, exact in any float type."""

import math

E = e = math.e
HALF_PI = half_pi = math.pi / 2
INF = inf = math.inf
LN2 = ln2 = math.log(2)
LN10 = ln10 = math.log(10)
LOG2E = log2e = math.log2(math.e)
LOG10E = log10e = math.log10(math.e)
NAN = nan = math.nan
PHI = phi = (1 + math.sqrt(5)) / 2
PI = pi = math.pi
TAU = tau = math.tau

# Values for config.log_level.
LOG_DEBUG = 10
LOG_INFO = 20
LOG_WARNING = 30
LOG_ERROR = 40

del math
