# Draws the rows of benches/load/run. It is given `results`, `backends` and `picture`.
set terminal svg size 960,380 font "sans-serif,13" background "white"
set output picture
set datafile separator "\t"
set multiplot layout 1,2
set logscale x 2
set xlabel "Clients (up to two requests a second each)"
set grid linecolor "#dddddd" linetype 1
set border 3
set tics nomirror
set xrange [*:*] noextend
set offsets graph 0.02, graph 0.02, 0, 0
set linetype 1 linecolor "#0072b2" linewidth 2.5 pointtype 7
set linetype 2 linecolor "#d55e00" linewidth 1.5 pointtype 5
set linetype 3 linecolor "#009e73" linewidth 1.5 pointtype 8
set linetype 4 linecolor "#cc79a7" linewidth 1.5 pointtype 12
rows(backend) = sprintf("< sort -k2n %s/%s-*.tsv", results, backend)

set title "p99 of good answers (ms)"
set logscale y
set key top left reverse Left
plot for [backend in backends] rows(backend) using 2:5:xtic(2) with linespoints title backend

set title "Good answers a second"
unset logscale y
set yrange [0:*]
unset key
plot for [backend in backends] rows(backend) using 2:3:xtic(2) with linespoints
