package identity

import (
	"maps"
	"slices"
	"strings"
)

const (
	maxSettings     = 64
	maxSettingBytes = 256
)

// Settings are the variables that choose or tune an MPI's transports,
// collectives and file I/O. What differs from rank to rank or node to node by
// design is left out, so that a node that differs is worth a look.
func (e Env) Settings() map[string]string {
	settings := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(e)) {
		if len(settings) < maxSettings && len(name)+len(e[name]) <= maxSettingBytes && allowed(name) {
			settings[name] = strings.ToValidUTF8(e[name], "?")
		}
	}
	return settings
}

func allowed(name string) bool {
	families := []string{
		"OMPI_MCA_btl", "OMPI_MCA_pml", "OMPI_MCA_mtl", "OMPI_MCA_osc", "OMPI_MCA_coll",
		"OMPI_MCA_io", "OMPI_MCA_fs", "OMPI_MCA_fcoll", "OMPI_MCA_sharedfp", "OMPI_MCA_oob",
		"OMPI_MCA_smsc", "OMPI_MCA_mpi_leave_pinned", "OMPI_MCA_async_mpi",
		"MPICH_", "MPIR_CVAR_", "MV2_USE_", "MV2_IBA_",
		"I_MPI_FABRICS", "I_MPI_OFI_", "I_MPI_SHM", "I_MPI_ADJUST_", "I_MPI_ASYNC_PROGRESS", "I_MPI_EXTRA_FILESYSTEM",
		"UCX_", "UCC_", "FI_", "PSM2_", "PSM3_", "HCOLL_", "ROMIO_", "NCCL_", "TORCH_NCCL_", "GLOO_",
	}
	refused := []string{
		"KEY", "TOKEN", "SECRET", "PASS", "AUTH", "CRED", "COOKIE", "UUID", "PRIVATE",
		"HOSTNAME", "HOSTID", "RANK", // not secret, but never the same twice
	}
	upper := strings.ToUpper(name)
	return slices.ContainsFunc(families, func(prefix string) bool { return strings.HasPrefix(name, prefix) }) &&
		!slices.ContainsFunc(refused, func(word string) bool { return strings.Contains(upper, word) })
}
