/** Takes unique 64-bit IDs from idmint nodes. Start at {@link io.github.idmint.IdmintClient}. */
package io.github.idmint;
