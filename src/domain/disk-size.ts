/** The size in a disk selector, such as ">= 100GB". Undefined for other text. */
export function parseSizeCondition(condition: string): { operator: string; bytes: number } | undefined {
  const [, operator = '==', count, prefix = '', binary] =
    /^(>=|<=|>|<|==)?\s*([\d.,]+)\s*(?:([kmgtpe])(i)?)?b?$/i.exec(condition.trim()) ?? [];
  const power = prefix === '' ? 0 : 'kmgtpe'.indexOf(prefix.toLowerCase()) + 1;
  const bytes = Math.floor(Number(count?.replaceAll(',', '')) * (binary ? 1024 : 1000) ** power);
  return Number.isFinite(bytes) ? { operator, bytes } : undefined;
}
