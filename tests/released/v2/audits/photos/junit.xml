<?xml version='1.0' encoding='utf-8'?>
<testsuites>
  <testsuite name="tfinv audit" tests="1" failures="0" errors="0">
    <testcase classname="photos" name="measured">
      <system-out>Accuracy (Untransformed): 100.00%
Accuracy (Shift to 1 px (reflect, bilinear)): 100.00%
PTop1 (Shift to 1 px (reflect, bilinear)): 0.00%
MCS (Shift to 1 px (reflect, bilinear)): 1.000
Change in confidence (Shift to 1 px (reflect, bilinear)): 0.22%
Worst case (Shift to 1 px (reflect, bilinear)): 100.00%</system-out>
    </testcase>
  </testsuite>
</testsuites>
