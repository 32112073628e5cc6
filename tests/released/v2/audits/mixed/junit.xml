<?xml version='1.0' encoding='utf-8'?>
<testsuites>
  <testsuite name="tfinv audit" tests="1" failures="0" errors="0">
    <testcase classname="ink" name="measured">
      <system-out>Accuracy (Untransformed): 90.00%
Accuracy (Shift to 2 px (bilinear)): 63.33%
PTop1 (Shift to 2 px (bilinear)): 29.63%
MCS (Shift to 2 px (bilinear)): 0.894
Change in confidence (Shift to 2 px (bilinear)): 23.30%
Worst case (Shift to 2 px (bilinear)): 27.50%
Accuracy (Rotate to 20° (bilinear)): 85.83%
PTop1 (Rotate to 20° (bilinear)): 5.56%
MCS (Rotate to 20° (bilinear)): 0.988
Change in confidence (Rotate to 20° (bilinear)): 6.81%
Accuracy (Flip (bilinear)): 4.17%
PTop1 (Flip (bilinear)): 100.00%
MCS (Flip (bilinear)): 0.351
Change in confidence (Flip (bilinear)): 71.64%
Accuracy (All at once (bilinear)): 45.00%
PTop1 (All at once (bilinear)): 51.85%
MCS (All at once (bilinear)): 0.662
Change in confidence (All at once (bilinear)): 42.87%</system-out>
    </testcase>
  </testsuite>
</testsuites>
