#pragma once

#include "edgewise/report.h"
