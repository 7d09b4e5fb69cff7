#include <sched.h>
#include <stdio.h>

#include <rte_dev.h>
#include <rte_eal.h>
#include <rte_errno.h>
#include <rte_ethdev.h>
#include <rte_lcore.h>
#include <rte_log.h>
#include <rte_mbuf.h>

/* Macros, which bindgen cannot bind. */
static inline int recipe_errno(void) { return rte_errno; }
static inline const uint8_t *recipe_mbuf_data(const struct rte_mbuf *m) { return rte_pktmbuf_mtod(m, uint8_t *); }
static inline uint16_t recipe_mbuf_data_len(const struct rte_mbuf *m) { return rte_pktmbuf_data_len(m); }
