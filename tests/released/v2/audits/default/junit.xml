<?xml version='1.0' encoding='utf-8'?>
<testsuites>
  <testsuite name="tfinv audit" tests="1" failures="0" errors="0">
    <testcase classname="ink" name="measured">
      <system-out>Accuracy (Untransformed): 90.00%
Accuracy (Shift to 0.5 px (bilinear)): 87.50%
PTop1 (Shift to 0.5 px (bilinear)): 2.78%
MCS (Shift to 0.5 px (bilinear)): 0.996
Change in confidence (Shift to 0.5 px (bilinear)): 3.94%
Accuracy (Shift to 2 px (bilinear)): 63.33%
PTop1 (Shift to 2 px (bilinear)): 29.63%
MCS (Shift to 2 px (bilinear)): 0.894
Change in confidence (Shift to 2 px (bilinear)): 23.30%
Worst case (Shift to 2 px (bilinear)): 27.50%
Accuracy (Rotate to 30° (bilinear)): 84.17%
PTop1 (Rotate to 30° (bilinear)): 7.41%
MCS (Rotate to 30° (bilinear)): 0.973
Change in confidence (Rotate to 30° (bilinear)): 10.41%
Accuracy (Enlarge to 1.25x (bilinear)): 90.00%
PTop1 (Enlarge to 1.25x (bilinear)): 0.00%
MCS (Enlarge to 1.25x (bilinear)): 1.000
Change in confidence (Enlarge to 1.25x (bilinear)): 4.32%
Accuracy (Shrink to 0.8x (bilinear)): 90.00%
PTop1 (Shrink to 0.8x (bilinear)): 0.00%
MCS (Shrink to 0.8x (bilinear)): 1.000
Change in confidence (Shrink to 0.8x (bilinear)): 6.07%
Accuracy (Flip (bilinear)): 4.17%
PTop1 (Flip (bilinear)): 100.00%
MCS (Flip (bilinear)): 0.351
Change in confidence (Flip (bilinear)): 71.64%
Accuracy (Quarter turns (bilinear)): 3.33%
PTop1 (Quarter turns (bilinear)): 100.00%
MCS (Quarter turns (bilinear)): 0.285
Change in confidence (Quarter turns (bilinear)): 72.26%</system-out>
    </testcase>
  </testsuite>
</testsuites>
