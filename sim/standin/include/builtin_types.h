/* The types of CUDA's runtime, under the other name by which programs include understudy's. */
#pragma once
#include "driver_types.h"
