suites += {'graph': files('test_graph.c')}
suites += {'net': files('test_net.c')}
