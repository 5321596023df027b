"""One network, written by hand in every format."""

import numpy as np

BIF = """\
network garden {
}
variable Rain {
  type discrete [ 2 ] { yes, no };
}
variable Hose {
  type discrete [ 3 ] { off, low, high };
}
variable Wet {
  type discrete [ 2 ] { yes, no };
}
probability ( Rain ) {
  table 0.2, 0.8;
}
probability ( Hose ) {
  table 0.5, 0.3, 0.2;
}
probability ( Wet | Rain, Hose ) {
  (no, high) 0.6, 0.4;
  (yes, off) 0.7, 0.3;
  (no, off) 0.0, 1.0;
  (yes, low) 0.8, 0.2;
  (no, low) 0.1, 0.9;
  (yes, high) 0.9, 0.1;
}
"""
JAVABAYES = """\
// No commas, and the child varies slowest.
network "garden" { /* three
  variables */ }
variable "Rain" { type discrete[2] { "yes" "no" }; property "note = a; b // c" ; }
variable "Hose" { type discrete[3] { "off" "low" "high" }; }
variable "Wet" { type discrete[2] { "yes" "no" }; }
probability ( "Rain" ) { default 0.2 0.8; }
probability ( "Hose" ) { table .5 .3 2e-1 ; }
probability ( "Wet" "Rain" "Hose" ) { table 0.7 0.8 0.9 0 0.1 0.6 0.3 0.2 0.1 1 0.9 0.4 ; }
"""
HUGIN = """\
net { node_size = (80 40); HR_Desc = "50% off; \\"really\\""; }
discrete node Rain { states = ("yes" "no"); }
node Hose { states = ("off" "low" "high"); }
node Wet { label = ""; states = ("yes" "no"); }
potential (Rain) { data = ( 0.2 0.8 ); experience = 10; }
potential (Hose |) { data = ( 0.5 0.3 0.2 ); }
potential (Wet | Rain Hose) {
  data = (((0.7 0.3) (0.8 0.2) (0.9 0.1))  % Rain=yes
          ((0 1) (0.1 0.9) (0.6 0.4)));    % Rain=no
}
"""
XMLBIF = """\
<?xml version="1.0"?>
<!DOCTYPE BIF [ <!ELEMENT BIF ( NETWORK )*> ]>
<BIF VERSION="0.3"><NETWORK><NAME>garden</NAME>
<VARIABLE TYPE="nature"><NAME>Rain</NAME><OUTCOME>yes</OUTCOME><OUTCOME>no</OUTCOME></VARIABLE>
<VARIABLE><NAME>Hose</NAME><OUTCOME>off</OUTCOME><OUTCOME>low</OUTCOME><OUTCOME>high</OUTCOME>
</VARIABLE>
<VARIABLE><NAME>Wet</NAME><OUTCOME>yes</OUTCOME><OUTCOME>no</OUTCOME></VARIABLE>
<DEFINITION><FOR>Rain</FOR><TABLE>0.2 0.8</TABLE></DEFINITION>
<DEFINITION><FOR>Hose</FOR><TABLE>0.5 0.3 0.2</TABLE></DEFINITION>
<DEFINITION><FOR>Wet</FOR><GIVEN>Rain</GIVEN><GIVEN>Hose</GIVEN>
<TABLE>0.7 0.3 0.8 0.2 0.9 0.1 0 1 0.1 0.9 0.6 0.4</TABLE></DEFINITION>
</NETWORK></BIF>
"""
XDSL = """\
<smile id="garden"><nodes>
<cpt id="Rain"><state id="yes"/><state id="no"/><probabilities>0.2 0.8</probabilities></cpt>
<cpt id="Hose"><state id="off"/><state id="low"/><state id="high"/>
<probabilities>0.5 0.3 0.2</probabilities></cpt>
<cpt id="Wet"><state id="yes"/><state id="no"/><parents>Rain Hose</parents>
<probabilities>0.7 0.3 0.8 0.2 0.9 0.1 0 1 0.1 0.9 0.6 0.4</probabilities></cpt>
</nodes></smile>
"""
NOISY_XDSL = (
    XDSL[: XDSL.index('<cpt id="Wet">')]
    + """\
<noisymax id="Wet"><state id="soaked"/><state id="damp"/><state id="dry"/>
<parents>Rain Hose</parents><strengths>0 1 1 2 0</strengths>
<parameters>.6 .3 .1  0 0 1  .1 .4 .5  .5 .3 .2  0 0 1  .01 .09 .9</parameters></noisymax>
<deterministic id="Mud"><state id="yes"/><state id="no"/><parents>Wet</parents>
<resultingstates>yes no no</resultingstates></deterministic>
</nodes></smile>
"""
)
UAI = """\
BAYES
3
2 3 2
3
1 0
1 1
3 0 1 2
2  0.2 0.8
3  0.5 0.3 0.2
12  0.7 0.3 0.8 0.2 0.9 0.1 0 1 0.1 0.9 0.6 0.4
"""
YAML = """\
variables:
  Rain:
    states: &answer [yes, no]
    table: {no: .8, yes: .2}
  Hose:
    states: [off, low, high]
    table: [0.5, 0.3, 2e-1]
  Wet:
    states: *answer
    parents: [Rain, Hose]
    default: {no: 1}
    table:
      no, high: [0.6, 0.4]
      Yes,off: [0.7, 0.3]
      yes, low: [0.8, 0.2]
      no, low: [0.1, 0.9]
      yes, high: [0.9, 0.1]
"""
JSON = """\
{"pellucid": 1, "kind": "network", "variables": {
\t"Rain": {"states": ["yes", "no"], "table": [0.2, 0.8]},
\t"Hose": {"states": ["off", "low", "high"], "table": [0.5, 0.3, 0.2]},
\t"Wet": {"states": ["yes", "no"], "parents": ["Rain", "Hose"],
\t\t"table": [[0.7, 0.3], [0.8, 0.2], [0.9, 0.1], [0, 1], [0.1, 0.9], [0.6, 0.4]]}}}
"""
GARDENS = {
    "a.bif": BIF,
    "b.BIF": JAVABAYES,
    "a.net": HUGIN,
    "a.xml": XMLBIF,
    "weka.bif": XMLBIF,
    "a.xdsl": XDSL,
    "a.yaml": YAML,
    "a.json": JSON,
}
WET = [[[0.7, 0.3], [0.8, 0.2], [0.9, 0.1]], [[0, 1], [0.1, 0.9], [0.6, 0.4]]]

GAUSSIAN_YAML = """\
kind: gaussian
variables:
  x: {intercept: 1, variance: 4}
  v: {intercept: [0, 1], weights: {x: [2, -1]}, variance: [[1, 0.5], [0.5, 2]]}
  y: {weights: {v: [1, 1], x: .5}, variance: 0.25}
"""
GAUSSIAN_HUGIN = """\
continuous node x {}
continuous node y {}
potential (x) { data = normal ( -1.5, 4 ); }
potential (y | x) { data = normal ( 2 - 3e-1 * x, 0.25 ); }
"""
GAUSSIAN_PGMPY = """\
{"nodes": ["x", "y"], "arcs": [["x", "y"]], "cpds": {
 "x": {"coefficients": {"(Intercept)": [-1.5]}, "variance": [4], "parents": []},
 "y": {"coefficients": {"(Intercept)": [2], "x": [-0.3]}, "variance": [0.25], "parents": ["x"]}}}
"""


def assert_same(one, other, tolerance=0.0):
    assert one.names == other.names
    for a, b in zip(one.variables, other.variables, strict=True):
        assert (a.states, a.parents) == (b.states, b.parents)
        np.testing.assert_allclose(a.table, b.table, rtol=0, atol=tolerance)
