/* Writes a dataset with parallel HDF5, one row a rank, reads it back whole and prints its sum.
   The argument is the number of rounds. */
#include <hdf5.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { WIDTH = 4096 };

static double write_and_sum(int round, int rank, int size) {
    double row[WIDTH], sum = 0, *all = malloc(size * sizeof row);
    for (int i = 0; i < WIDTH; i++) row[i] = round + rank * 0.5 + i;
    hsize_t shape[2] = {size, WIDTH}, start[2] = {rank, 0}, count[2] = {1, WIDTH};

    hid_t access = H5Pcreate(H5P_FILE_ACCESS), transfer = H5Pcreate(H5P_DATASET_XFER);
    H5Pset_fapl_mpio(access, MPI_COMM_WORLD, MPI_INFO_NULL);
    H5Pset_dxpl_mpio(transfer, H5FD_MPIO_COLLECTIVE);
    hid_t file = H5Fcreate("slabs.h5", H5F_ACC_TRUNC, H5P_DEFAULT, access);
    hid_t space = H5Screate_simple(2, shape, NULL), memory = H5Screate_simple(2, count, NULL);
    hid_t data = H5Dcreate2(file, "field", H5T_NATIVE_DOUBLE, space, H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT);
    H5Sselect_hyperslab(space, H5S_SELECT_SET, start, NULL, count, NULL);
    if (H5Dwrite(data, H5T_NATIVE_DOUBLE, memory, space, transfer, row) < 0) MPI_Abort(MPI_COMM_WORLD, 1);
    MPI_Barrier(MPI_COMM_WORLD);
    if (H5Dread(data, H5T_NATIVE_DOUBLE, H5S_ALL, H5S_ALL, transfer, all) < 0) MPI_Abort(MPI_COMM_WORLD, 1);
    for (int i = 0; i < size * WIDTH; i++) sum += all[i];

    H5Dclose(data);
    H5Sclose(memory);
    H5Sclose(space);
    H5Fclose(file);
    H5Pclose(transfer);
    H5Pclose(access);
    free(all);
    return sum;
}

int main(int argc, char **argv) {
    int rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    for (int round = 0; round < atoi(argv[1]); round++) {
        double sum = write_and_sum(round, rank, size);
        if (rank == 0) printf("round %d sums to %.1f\n", round, sum);
        usleep(10000);
    }
    MPI_Finalize();
    return 0;
}
