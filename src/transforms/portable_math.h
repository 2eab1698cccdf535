#pragma once

// The C library's functions round their last bit differently on each system, and that would reach the
// batches. These use only operations that IEEE 754 defines exactly. Each takes a finite number, and errs by
// a few units in the last place at most.
namespace onecopy::pipeline::portable {

double sin(double radians);
double cos(double radians);
double tan(double radians);
double exp(double x);
// `x` must be positive.
double log(double x);

}  // namespace onecopy::pipeline::portable
