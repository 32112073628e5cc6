<?xml version='1.0' encoding='utf-8'?>
<testsuites>
  <testsuite name="tfinv audit" tests="1" failures="0" errors="0">
    <testcase classname="photos" name="measured">
      <system-out>Accuracy (Untransformed): 66.67%
Accuracy (Shift to 1 px (reflect, bilinear)): 66.67%
PTop1 (Shift to 1 px (reflect, bilinear)): 0.00%
MCS (Shift to 1 px (reflect, bilinear)): 0.999
Change in confidence (Shift to 1 px (reflect, bilinear)): 1.60%
Worst case (Shift to 1 px (reflect, bilinear)): 66.67%</system-out>
    </testcase>
  </testsuite>
</testsuites>
